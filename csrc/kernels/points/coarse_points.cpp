#include "kernels/points/coarse_points.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// A point's length in its steps. So a coordinate fits 16 bits, and a dot product 32.
constexpr float kStepsInLength = 32000;
// In units, the largest coordinate is about 2^40. A point whose square is below this stands at the
// centre, which moves a squared distance by at most 2^-20 of itself plus kLeastError.
constexpr float kLeastSquare = 0x1p-80f, kLeastError = 0x1p-56f;

// Rounds up, and stays below the bound of a spare place.
int32_t key_at_least(double bound) {
  return bit_cast<int32_t>(static_cast<float>(min<double>(bound * (1 + 0x1p-22), FLT_MAX)));
}

// Of a sample, so that a far point does not draw the centre away from all others.
template <class T>
void find_medians(const T* points, int64_t size, int64_t dims, T* medians) {
  constexpr int kSample = 15;
  for (int64_t dim = 0; dim < dims; ++dim) {
    T sorted[kSample];
    for (int i = 0; i < kSample; ++i) {
      T value = points[(2 * i + 1) * size / (2 * kSample) * dims + dim];
      for (int k = 0; k < i; ++k) {
        const T low = min(sorted[k], value);
        value = max(sorted[k], value), sorted[k] = low;
      }
      sorted[i] = value;
    }
    medians[dim] = sorted[kSample / 2];
  }
}

}  // namespace

CoarsePoints::CoarsePoints(int64_t count, int64_t dims)
    : pairs_((dims + 1) / 2),
      values_(scratch<int32_t>(in_strips(count), pairs_)),
      steps_(scratch<float>(in_strips(count))),
      squares_(scratch<float>(in_strips(count))) {
  const int64_t last = in_strips(count) - kCoarseStrip;
  std::fill_n(&values_[last * pairs_], kCoarseStrip * pairs_, 0);
  std::fill_n(&steps_[last], kCoarseStrip, 0);
  std::fill_n(&squares_[last], kCoarseStrip, INFINITY);
}

bool CoarseCloud::suits(int64_t size, int64_t dims, const Search& search) {
  // With more dimensions the slack would pass a tenth.
  constexpr int64_t kMostDims = 1 << 18, kFewestSources = 65;
  return dims >= kFewestCoarseDims && dims <= kMostDims && size >= kFewestSources &&
         (search.has_radius || search.wanted <= size / 4);
}

CoarseCloud::CoarseCloud(const Clouds& sources, int64_t cloud, double largest)
    : sources_(&sources),
      first_(sources.ptr[cloud]),
      size_(sources.size(cloud)),
      centre_(scratch<char>(sources.dims, size_of(sources.dtype))),
      unit_(largest > 0 ? std::ldexp(1.0, 40 - std::ilogb(largest)) : 1),
      points_(size_, sources.dims) {
  const int64_t dims = sources.dims;
  // Rounding moves each of two points by up to half a step in each dimension. The rest is for the
  // floats: in the lengths, the bound and the measured distance.
  slack_ = 1.02 * std::sqrt(dims) / kStepsInLength + (3 * dims + 64) * 0x1p-24;
  visit_wide_floating(sources.dtype, [&](auto element) {
    using T = decltype(element);
    find_medians(static_cast<const T*>(sources.points) + first_ * dims, size_, dims,
                 reinterpret_cast<T*>(centre_.get()));
  });
  parallel_for(blocks_for(size_), 2 * kBlockSize * dims, [&](int64_t begin, int64_t end) {
    const auto row = scratch<float>(dims + 8);
    for (int64_t i = begin * kBlockSize; i < min(end * kBlockSize, size_); ++i) {
      round(sources.points, first_ + i, points_, i, row.get());
    }
  });
}

void CoarseCloud::round(const void* points, int64_t id, CoarsePoints& to, int64_t place,
                        float* row) const {
  constexpr int N = 4;
  const int64_t dims = sources_->dims;
  visit_wide_floating(sources_->dtype, [&](auto element) {
    using T = decltype(element);
    const T *const point = static_cast<const T*>(points) + id * dims,
                   *const centre = reinterpret_cast<const T*>(centre_.get());
    const T unit = static_cast<T>(unit_);
    for (int64_t k = 0; k < dims; ++k) row[k] = static_cast<float>((point[k] - centre[k]) * unit);
  });
  std::fill_n(row + dims, 2 * N, 0);
  Vec<float, 2 * N> squares{};
  for (int64_t k = 0; k < dims; k += 2 * N) squares += load<2 * N>(row + k) * load<2 * N>(row + k);
  const float sum = sum_of<float, 2 * N>(squares), square = sum < kLeastSquare ? 0 : sum;
  const float step = std::sqrt(square) / kStepsInLength, scale = square > 0 ? 1 / step : 0;
  to.steps_[place] = step;
  to.squares_[place] = static_cast<float>(square * (1 - slack_) - kLeastError / 2);

  // With this added, a float's low bits hold it as a whole number.
  constexpr float kWhole = 0x1.8p23f;
  int32_t* const values = &to.values_[place / kBlockSize * to.pairs_ * kBlockSize];
  for (int64_t pair = 0; pair < to.pairs_; pair += N) {
    const auto even = bit_cast<Vec<int32_t, N>>(every_other<0, N>(row + 2 * pair) * scale + kWhole);
    const auto odd = bit_cast<Vec<int32_t, N>>(every_other<1, N>(row + 2 * pair) * scale + kWhole);
    const auto pairs = (even & 0xffff) | odd << 16;
    for (int i = 0; i < N && pair + i < to.pairs_; ++i) {
      values[(pair + i) * kBlockSize + place % kBlockSize] = pairs[i];
    }
  }
}

int32_t CoarseCloud::limit_at(double squared_distance) const {
  return key_at_least(squared_distance * unit_ * unit_);
}

// A source's squared length is at most twice the query's plus twice their squared distance.
int32_t CoarseCloud::limit_beyond(int32_t bound, float square) const {
  const double whole_square = (square + kLeastError) / (1 - slack_);
  const double furthest = bit_cast<float>(bound) + 6 * slack_ * whole_square + 3 * kLeastError;
  return key_at_least(furthest / (1 - 5 * slack_));
}

}  // namespace opwheel::kernels

// Puts points in the order of the leaves of a k-d tree. See Note [Point trees].
#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"
#include "kernels/points/clouds.h"
#include "kernels/points/selection.h"

namespace opwheel::kernels {
namespace {

static_assert(kBlockSize % kKeysPerStep == 0);

// Its arrays go on to the end of a block.
struct Range {
  const void* points;  // of its list
  int32_t *places, *keys;
  int64_t size;
};

// And its extent, judged from a sample.
template <class T>
std::pair<int64_t, T> widest_dim(const Range& range, int64_t dims) {
  const T* const points = static_cast<const T*>(range.points);
  const int64_t step = range.size <= 256 ? (range.size + 15) / 16 : range.size / 32;
  int64_t widest = 0;
  T widest_extent = 0;
  for_each_vector<kLanes<T>>(dims, [&](auto lanes, int64_t dim) {
    constexpr int N = lanes();
    auto low = load<N>(points + range.places[0] * dims + dim), high = low;
    for (int64_t i = step; i < range.size; i += step) {
      const auto at = load<N>(points + range.places[i] * dims + dim);
      low = min(low, at), high = max(high, at);
    }
    T extents[N];
    store<N>(extents, high - low);
    for (int k = 0; k < N; ++k) {
      widest = extents[k] > widest_extent ? dim + k : widest;
      widest_extent = max(extents[k], widest_extent);
    }
  });
  return {widest, widest_extent};
}

template <class T>
void write_keys(const Range& range, int64_t dims) {
  const auto [dim, extent] = widest_dim<T>(range, dims);
  const T* const coordinates = static_cast<const T*>(range.points) + dim;
  // As they are, neighbouring doubles might round to one float.
  constexpr bool kIsNarrowed = sizeof(T) > sizeof(float);
  const T origin = kIsNarrowed ? coordinates[range.places[range.size / 2] * dims] : 0;
  const T unit = kIsNarrowed && extent > 0 ? extent : 1;
  for (int64_t i = 0; i < range.size; ++i) {
    const auto key = static_cast<float>((coordinates[range.places[i] * dims] - origin) / unit);
    range.keys[i] = flip_negatives(bit_cast<int32_t>(key));
  }
}

class Sorter {
 public:
  explicit Sorter(const Clouds& clouds)
      : dims_(clouds.dims),
        write_keys_(clouds.dtype == DType::Float32 ? write_keys<float> : write_keys<double>) {}

  // Large ranges are split once a round, so that one cloud keeps all threads busy.
  void sort_all(std::vector<Range> ranges) const {
    constexpr int64_t kLargestForOneThread = 8192;
    while (!ranges.empty()) {
      std::vector<Range> halves(2 * ranges.size());
      int64_t total = 0;
      for (const Range& range : ranges) total += range.size;
      parallel_for(ranges.size(), 16 * total / ranges.size(), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          if (ranges[i].size <= kLargestForOneThread) {
            sort(ranges[i]);
          } else {
            std::tie(halves[2 * i], halves[2 * i + 1]) = split(ranges[i]);
          }
        }
      });
      const auto is_unused = [](const Range& half) { return !half.places; };
      halves.erase(std::remove_if(halves.begin(), halves.end(), is_unused), halves.end());
      ranges = std::move(halves);
    }
  }

 private:
  // Near the median, at the edge of a box.
  [[gnu::noinline]] std::pair<Range, Range> split(const Range& range) const {
    const auto [points, places, keys, size] = range;
    write_keys_(range, dims_);
    const int64_t padded = blocks_for(size) * kBlockSize;
    std::fill(keys + size, keys + padded, INT32_MAX);
    int64_t box = kBlockSize;
    while (box * kBlockSize < size) box *= kBlockSize;
    const int64_t low = ((size + box - 1) / box + 1) / 2 * box;
    put_lowest_first_(keys, places, padded, low);
    return {{points, places, keys, low}, {points, places + low, keys + low, size - low}};
  }

  [[gnu::noinline]] void sort(const Range& range) const {
    if (range.size <= kBlockSize) return;
    const auto [low, high] = split(range);
    sort(low);
    sort(high);
  }

  int64_t dims_;
  void (*write_keys_)(const Range&, int64_t);
  decltype(&put_lowest_first<Isa::baseline>) put_lowest_first_ = OPWHEEL_FOR_CPU(put_lowest_first);
};

}  // namespace

Scratch<int32_t> put_in_kd_order(const Clouds& clouds, const std::vector<PointList*>& lists) {
  if (lists.empty()) return nullptr;
  int64_t blocks = 0;
  for (const PointList* list : lists) blocks += blocks_for(list->count);
  auto places = scratch<int32_t>(blocks, kBlockSize);
  const auto keys = scratch<int32_t>(blocks, kBlockSize);
  std::vector<Range> ranges(lists.size());
  for (int64_t i = 0, start = 0; start < blocks * kBlockSize; ++i) {
    const int64_t offset = lists[i]->first * clouds.dims * size_of(clouds.dtype);
    const int64_t padded = blocks_for(lists[i]->count) * kBlockSize;
    lists[i]->places = places.get() + start;
    ranges[i] = {static_cast<const char*>(clouds.points) + offset, places.get() + start,
                 keys.get() + start, lists[i]->count};
    std::iota(ranges[i].places, ranges[i].places + padded, 0);
    start += padded;
  }
  Sorter(clouds).sort_all(std::move(ranges));
  return places;
}

}  // namespace opwheel::kernels

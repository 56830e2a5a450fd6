#include "kernels/common/careful_sum.h"
#include "kernels/common/simd.h"
#include "kernels/sparse/spmm.h"

namespace opwheel::kernels {
namespace {

// Adds the products from `column` on to `sum`, and folds it in half for each narrower remainder.
template <int N, class T>
inline Wide<T> dot(const T* a, const T* b, int64_t column, int64_t width, Vec<Wide<T>, N> sum) {
  for (; column + N <= width; column += N) sum += load<N>(a + column) * load<N>(b + column);
  if constexpr (N == 1) {
    return sum;
  } else {
    struct Halves {
      Vec<Wide<T>, N / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(sum);
    return dot<N / 2>(a, b, column, width, halves.low + halves.high);
  }
}

// In blocks, of which each lane takes its share: Note [Sums of groups].
template <int N, class T>
inline Wide<T> long_dot(const T* a, const T* b, int64_t width) {
  constexpr int64_t kBlock = N * kTermsPerBlock;
  if (width <= kBlock) return dot<N>(a, b, 0, width, Vec<Wide<T>, N>{});
  double total = 0;
  for (int64_t column = 0; column < width; column += kBlock) {
    total += dot<N>(a, b, column, min(column + kBlock, width), Vec<Wide<T>, N>{});
  }
  return static_cast<Wide<T>>(total);
}

template <class T>
void sample_rows(const SpmmShape& shape, bool mean, const SampledProduct& product,
                 int64_t first_row, int64_t last_row) {
  using W = Wide<T>;
  constexpr int N = kLanes<T>;
  constexpr int64_t kAhead = 8, kLine = kCacheLineBytes / sizeof(T);
  const int64_t width = shape.width, fetched = min(width, 8 * kLine);
  W* const out = static_cast<W*>(product.out);
  for (int64_t batch = 0; batch < shape.batches; ++batch) {
    const T* left = static_cast<const T*>(product.left) + batch * shape.rows * width;
    const T* right = static_cast<const T*>(product.right) + batch * shape.columns * width;
    for (int64_t row = first_row; row < last_row; ++row) {
      const int64_t first = shape.rowptr[row], last = shape.rowptr[row + 1];
      const W divisor = mean ? last - first : 1;
      for (int64_t entry = first; entry < last; ++entry) {
        for (int64_t k = 0; k < fetched && entry + kAhead < shape.entries; k += kLine) {
          __builtin_prefetch(right + shape.col[entry + kAhead] * width + k);
        }
        const T* other = right + shape.col[entry] * width;
        out[entry] += long_dot<N>(left + row * width, other, width) / divisor;
      }
    }
  }
}

}  // namespace

template <>
void sample_row_range<kIsa>(const SpmmShape& shape, bool mean, const SampledProduct& product,
                            int64_t first_row, int64_t last_row) {
  visit_floating(product.dtype, [&](auto element) {
    sample_rows<decltype(element)>(shape, mean, product, first_row, last_row);
  });
}

}  // namespace opwheel::kernels

#include "kernels/common/dot.h"
#include "kernels/sparse/spmm.h"

namespace opwheel::kernels {
namespace {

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
        const T *own = left + row * width, *other = right + shape.col[entry] * width;
        const auto products = [=](auto lanes, int64_t k) {
          return load<lanes()>(own + k) * load<lanes()>(other + k);
        };
        out[entry] += sum_along<W, N>(width, products) / divisor;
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

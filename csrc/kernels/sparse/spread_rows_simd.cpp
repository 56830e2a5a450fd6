#include "kernels/common/simd.h"
#include "kernels/sparse/spread_rows.h"

namespace opwheel::kernels {
namespace {

// With Width above 0, there are that many columns.
template <class T, int Width>
void spread(const SpmmShape shape, const Spreading spreading, FullBlocks blocks, int64_t batch,
            int64_t first_column, int64_t last_column) {
  constexpr int64_t kAhead = 16, kLine = kCacheLineBytes / sizeof(T);
  const int64_t width = shape.width, count = Width ? Width : last_column - first_column;
  const T* const value = static_cast<const T*>(spreading.value);
  const T* src = static_cast<const T*>(spreading.src) + batch * shape.rows * width + first_column;
  T* const out = static_cast<T*>(spreading.out) + batch * shape.columns * width + first_column;
  T* sums = static_cast<T*>(blocks.sums);
  for (int64_t row = 0; row < shape.rows; ++row, src += width) {
    const int64_t first = shape.rowptr[row], last = shape.rowptr[row + 1];
    for (int64_t entry = first; entry < last; ++entry) {
      if (Width != 1 && entry + kAhead < shape.entries) {
        const T* const later = out + shape.col[entry + kAhead] * width;
        for (int64_t k = 0; k < count; k += kLine) __builtin_prefetch(later + k, 1);
      }
      T weight = value ? value[entry] : 1;
      if (spreading.mean) weight /= last - first;
      T* const to = out + shape.col[entry] * width;
      for_each_vector<kLanes<T>>(count, [=](auto lanes, int64_t k) {
        constexpr int N = lanes();
        store<N>(to + k, load<N>(to + k) + load<N>(src + k) * weight);
      });
      if (__builtin_expect(entry != *blocks.ends, true)) continue;
      __builtin_memcpy(sums, to, count * sizeof(T));
      __builtin_memset(to, 0, count * sizeof(T));
      sums += count;
      ++blocks.ends;
    }
  }
}

}  // namespace

template <>
void spread_rows<kIsa>(const SpmmShape& shape, const Spreading& spreading, const FullBlocks& blocks,
                       int64_t batch, int64_t first_column, int64_t last_column) {
  visit_wide_floating(spreading.dtype, [&](auto element) {
    using T = decltype(element);
    const int64_t count = last_column - first_column;
    const auto fitted = count == 1    ? spread<T, 1>
                        : count == 2  ? spread<T, 2>
                        : count == 3  ? spread<T, 3>
                        : count == 16 ? spread<T, 16>
                                      : spread<T, 0>;
    fitted(shape, spreading, blocks, batch, first_column, last_column);
  });
}

}  // namespace opwheel::kernels

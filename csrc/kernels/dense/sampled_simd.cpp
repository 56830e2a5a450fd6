#include "kernels/common/simd.h"
#include "kernels/dense/sampled.h"

namespace opwheel::kernels {
namespace {

template <Arithmetic A, class T>
inline void calculate_row(const T* left, const T* right, int64_t width, T* out) {
  for_each_vector<kLanes<T>>(width, [=](auto lanes, int64_t i) {
    constexpr int N = lanes();
    store<N>(out + i, calculate<A>(load<N>(left + i), load<N>(right + i)));
  });
}

// The processor follows a longer row by itself.
template <class T>
inline void prefetch_row(const T* row, int64_t width) {
  const int64_t bytes = min<int64_t>(width * sizeof(T), 4 * kCacheLineBytes);
  for (int64_t at = 0; at < bytes; at += kCacheLineBytes) {
    __builtin_prefetch(reinterpret_cast<const char*>(row) + at);
  }
}

template <Arithmetic A, class T>
void calculate_rows(Sampled operands, int64_t begin, int64_t end) {
  constexpr int64_t kAhead = 8;
  const T *const left = static_cast<const T*>(operands.left), *const right = static_cast<const T*>(
                                                                  operands.right);
  T* const out = static_cast<T*>(operands.out);
  const int64_t *const left_index = operands.left_index, *const right_index = operands.right_index;
  const int64_t width = operands.width;
  if (!left_index && !right_index) {
    const int64_t first = begin * width;
    return calculate_row<A>(left + first, right + first, (end - begin) * width, out + first);
  }
  for (int64_t i = begin; i < end; ++i) {
    const int64_t later = min(i + kAhead, end - 1);
    if (left_index) prefetch_row(left + left_index[later] * width, width);
    if (right_index) prefetch_row(right + right_index[later] * width, width);
    calculate_row<A>(left + (left_index ? left_index[i] : i) * width,
                     right + (right_index ? right_index[i] : i) * width, width, out + i * width);
  }
}

}  // namespace

template <>
void sampled_range<kIsa>(const Sampled& operands, int64_t begin, int64_t end) {
  visit_sampled(operands, [&](auto element, auto arithmetic) {
    calculate_rows<arithmetic(), decltype(element)>(operands, begin, end);
  });
}

}  // namespace opwheel::kernels

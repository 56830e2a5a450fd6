#include "kernels/audio/transducer.h"
#include "kernels/common/exp.h"

namespace opwheel::kernels {
namespace {

// After so many, the lanes of a sum go into its float64 total.
constexpr int64_t kTermsPerLane = 64;

// The last few of a row, and minus infinity in the other lanes.
template <class T>
Vec<Wide<T>, kLanes<T>> load_rest(const T* from, int64_t count) {
  auto rest = splat<kLanes<T>>(static_cast<Wide<T>>(-__builtin_inf()));
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; ++i) rest[i] = load<1>(from + i);
  return rest;
}

}  // namespace

template <>
Normaliser normaliser_of<kIsa>(DType dtype, const void* logits, int64_t classes) {
  Normaliser found{};
  visit_floating(dtype, [&](auto element) {
    using T = decltype(element);
    using W = Wide<T>;
    constexpr int N = kLanes<T>;
    const T* const row = static_cast<const T*>(logits);
    const int64_t whole = classes / N * N;
    const auto rest = load_rest(row + whole, classes - whole);
    auto largests = rest;
    for (int64_t i = 0; i < whole; i += N) largests = max(load<N>(row + i), largests);
    const W largest = fold<W, N>(largests, [](auto a, auto b) { return max(a, b); });

    auto totals = convert<double, N>(exp_of_negative<N>(rest - largest));
    for (int64_t i = 0; i < whole;) {
      Vec<W, N> sums{};
      for (const int64_t end = min(i + kTermsPerLane * N, whole); i < end; i += N) {
        sums += exp_of_negative<N>(load<N>(row + i) - largest);
      }
      totals += convert<double, N>(sums);
    }
    found = {largest, __builtin_log(sum_of<double, N>(totals))};
  });
  return found;
}

template <>
void spread_gradient<kIsa>(DType dtype, const void* logits, int64_t classes, double largest,
                           const RowGradient& row, void* out) {
  visit_floating(dtype, [&](auto element) {
    using T = decltype(element);
    using W = Wide<T>;
    constexpr int N = kLanes<T>;
    const T* const from = static_cast<const T*>(logits);
    T* const to = static_cast<T*>(out);
    const W shift = largest, weight = row.weight, scale = row.scale;
    const auto clamp = splat<N>(static_cast<W>(row.clamp));
    const auto gradient = [=](Vec<W, N> logit) __attribute__((always_inline)) {
      return min(clamp, exp_of_negative<N>(logit - shift) * weight) * scale;
    };
    int64_t i = 0;
    for (; i + N <= classes; i += N) store<N>(to + i, gradient(load<N>(from + i)));
    T rest[N];
    store<N>(rest, gradient(load_rest(from + i, classes - i)));
    __builtin_memcpy(to + i, rest, (classes - i) * sizeof(T));
  });
}

}  // namespace opwheel::kernels

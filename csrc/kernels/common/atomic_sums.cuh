// Floating sums that threads add to in any order. They are float64: Note [Sums of groups].
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class From, class To>
__global__ void convert_sums(const From* from, int64_t count, To* to) {
  for (const int64_t i : each_thread(count)) to[i] = static_cast<To>(from[i]);
}

// `add(double* sums)` launches what adds to them. They start from `initial`, or 0 without that.
template <class T, class Add>
void sum_atomically(const T* initial, int64_t count, T* out, const Add& add) {
  constexpr bool kIsInPlace = std::is_same_v<T, double>;
  const Scratch<double> own(kIsInPlace ? 0 : count);
  double* const sums = kIsInPlace ? static_cast<double*>(static_cast<void*>(out)) : own.get();
  if (initial) {
    launch_threads(convert_sums<T, double>, count, initial, count, sums);
  } else {
    fill_zero(sums, count * sizeof(double));
  }
  add(sums);
  if (!kIsInPlace) launch_threads(convert_sums<double, T>, count, sums, count, out);
}

}  // namespace
}  // namespace opwheel::kernels::cuda

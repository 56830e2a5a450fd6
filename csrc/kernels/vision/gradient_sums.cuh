// Sums for a gradient, where any number of terms may meet in one element.
#pragma once

#include <type_traits>

#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class W>
__global__ void round_sums(const double* __restrict__ sums, int64_t count, W* __restrict__ out) {
  for (const int64_t i : each_thread(count)) out[i] = static_cast<W>(sums[i]);
}

// Calls `add(sums)` on doubles that are 0, and leaves the result in `out`.
template <class W, class Add>
void sum_in_double(W* out, int64_t count, const Add& add) {
  if constexpr (std::is_same_v<W, double>) {
    cuda::fill_zero(out, count * sizeof(W));
    add(out);
  } else {
    const Scratch<double> sums(count);
    sum_in_double(sums.get(), count, add);
    launch_threads(round_sums<W>, count, sums.get(), count, out);
  }
}

// The same, but that the sums are `out` itself if they `are_short`.
template <class W, class Add>
void sum_into(W* out, int64_t count, bool are_short, const Add& add) {
  if (!are_short) return sum_in_double(out, count, add);
  cuda::fill_zero(out, count * sizeof(W));
  add(out);
}

template <class Pointer>
using SumAt = std::remove_pointer_t<Pointer>;

}  // namespace
}  // namespace opwheel::kernels::cuda

// What the lanes of a warp, or the threads of a block, work out together. All of them must call.
// The order of each combination is fixed, so the results are deterministic.
#pragma once

#include <cstring>

#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {

constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int lane() { return threadIdx.x % kWarp; }

// Bit i tells whether `holds` is true in lane i.
__device__ inline unsigned ballot(bool holds) { return __ballot_sync(kAllLanes, holds); }

// How many of the lanes in `mask` come before this one.
__device__ inline int rank_in(unsigned mask) { return __popc(mask & ((1u << lane()) - 1)); }

// The value that lane `source` holds, for any plain type.
template <class T>
__device__ inline T from_lane(T value, int source) {
  unsigned words[divide_up(sizeof(T), sizeof(unsigned))] = {};
  memcpy(words, &value, sizeof value);
  OPWHEEL_CUDA_UNROLL
  for (unsigned& word : words) word = __shfl_sync(kAllLanes, word, source);
  memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// Combines lanes that lie `step` apart, within each run of `span` lanes, and gives all of them the
// result. Both are powers of two, and `combine` must be commutative.
template <class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine, int span = kWarp, int step = 1) {
  for (; step < span; step *= 2) value = combine(value, from_lane(value, lane() ^ step));
  return value;
}

// The sum of the lanes up to and including this one.
template <class T>
__device__ inline T warp_scan(T value) {
  for (int step = 1; step < kWarp; step *= 2) {
    const T before = from_lane(value, (lane() - step) & (kWarp - 1));
    if (lane() >= step) value += before;
  }
  return value;
}

// Gives every thread the result. It may be called again at once.
template <class T, class Combine>
__device__ inline T block_reduce(T value, Combine combine) {
  __shared__ T of_warp[kWarp];
  value = warp_reduce(value, combine);
  if (lane() == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

template <class T>
struct Scanned {
  T before, total;
};

// The sums of the threads before this one, and of all. It may be called again at once.
template <class T>
__device__ inline Scanned<T> block_scan(T value) {
  __shared__ T of_warp[kWarp];
  const T through = warp_scan(value);
  if (lane() == kWarp - 1) of_warp[threadIdx.x / kWarp] = through;
  __syncthreads();
  Scanned<T> sums{through - value, 0};
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) {
    if (warp < threadIdx.x / kWarp) sums.before += of_warp[warp];
    sums.total += of_warp[warp];
  }
  __syncthreads();
  return sums;
}

}  // namespace opwheel::kernels::cuda

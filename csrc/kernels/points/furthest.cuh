// Finds the point that is furthest from the samples so far. Each sample of fps waits for this.
#pragma once

#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {

template <class T>
struct Point {
  T distance;  // to the nearest sample
  int64_t id;

  __device__ static Point none() { return {-1, 0}; }

  // The lowest id wins a tie.
  __device__ void take_if_further(Point other) {
    if (other.distance > distance || (other.distance == distance && other.id < id)) *this = other;
  }
};

// Ids are shuffled only on a tie.
template <class T>
__device__ inline int furthest_lane(Point<T> own) {
  const T largest = warp_reduce(own.distance, [](T a, T b) { return a > b ? a : b; });
  const bool is_furthest = own.distance == largest;
  unsigned winners = ballot(is_furthest);
  if (__popc(winners) > 1 && largest >= 0) {
    const int64_t lowest = warp_reduce(is_furthest ? own.id : INT64_MAX,
                                       [](int64_t a, int64_t b) { return a < b ? a : b; });
    winners = ballot(is_furthest && own.id == lowest);
  }
  return __ffs(winners) - 1;
}

template <class T>
__device__ inline Point<T> furthest_in_warp(Point<T> own) {
  return from_lane(own, furthest_lane(own));
}

// Gives every thread the result. It may be called again at once.
template <class T>
__device__ inline Point<T> furthest_in_block(Point<T> own) {
  __shared__ Point<T> of_warp[kWarp], of_block;
  if (lane() == furthest_lane(own)) of_warp[threadIdx.x / kWarp] = own;
  __syncthreads();
  if (threadIdx.x < kWarp) {
    own = threadIdx.x < blockDim.x / kWarp ? of_warp[threadIdx.x] : Point<T>::none();
    if (lane() == furthest_lane(own)) of_block = own;
  }
  __syncthreads();
  return of_block;
}

}  // namespace opwheel::kernels::cuda

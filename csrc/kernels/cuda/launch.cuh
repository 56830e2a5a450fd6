// Launches kernels on torch's current stream, and shares their work out.
//
// A grid may be smaller than its work, so every kernel loops with each_thread, each_warp or
// each_block. Grids and blocks have one dimension, and blocks never wait for each other.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/common/portable.h"
#include "kernels/cuda/entry.cuh"

#ifdef __CUDA_ARCH__
#define OPWHEEL_CUDA_UNROLL _Pragma("unroll")
#define OPWHEEL_CUDA_UNROLL_4 _Pragma("unroll 4")
#else
#define OPWHEEL_CUDA_UNROLL
#define OPWHEEL_CUDA_UNROLL_4
#endif

namespace opwheel::kernels::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr int kWarpsPerBlock = kBlock / kWarp;

OPWHEEL_PORTABLE constexpr int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

// Throws unless the runtime reports success.
void check(cudaError_t status);

inline cudaStream_t stream() { return static_cast<cudaStream_t>(call().stream); }

// At most `blocks`, and enough to keep the device full for several waves.
unsigned grid_size(int64_t blocks, int threads);

// Does nothing for no blocks.
template <class... Parameters, class... Arguments>
void launch_blocks(void (*kernel)(Parameters...), int64_t blocks, int threads,
                   const Arguments&... arguments) {
  if (blocks <= 0) return;
  const unsigned grid = grid_size(blocks, threads);
#ifdef __CUDACC__
  kernel<<<grid, threads, 0, stream()>>>(static_cast<Parameters>(arguments)...);
#else
  emulate_launch(kernel, grid, threads, stream(), static_cast<Parameters>(arguments)...);
#endif
  check(cudaGetLastError());
}

template <class Kernel, class... Arguments>
void launch_warps(Kernel kernel, int64_t warps, const Arguments&... arguments) {
  launch_blocks(kernel, divide_up(warps, kWarpsPerBlock), kBlock, arguments...);
}

template <class Kernel, class... Arguments>
void launch_threads(Kernel kernel, int64_t threads, const Arguments&... arguments) {
  launch_blocks(kernel, divide_up(threads, kBlock), kBlock, arguments...);
}

// first, first + step, ... below limit, for a range-based loop.
struct Strided {
  int64_t first, step, limit;

  __device__ Strided begin() const { return *this; }
  __device__ int64_t end() const { return limit; }
  __device__ bool operator!=(int64_t end) const { return first < end; }
  __device__ void operator++() { first += step; }
  __device__ int64_t operator*() const { return first; }
};

__device__ inline Strided each_thread(int64_t count) {
  return {int64_t{blockIdx.x} * blockDim.x + threadIdx.x, int64_t{gridDim.x} * blockDim.x, count};
}

// All lanes of a warp get the same items, so they may shuffle inside the loop.
__device__ inline Strided each_warp(int64_t count) {
  const int64_t warps = blockDim.x / kWarp;
  return {blockIdx.x * warps + threadIdx.x / kWarp, gridDim.x * warps, count};
}

// How many loads a thread keeps in flight.
constexpr int kBatch = 4;

// Calls `use(item, load(item))` for each item in order. No load waits for the use before it, so
// one at the end may be repeated.
template <int kCount = kBatch, class Load, class Use>
__device__ inline void in_batches(Strided items, const Load& load, const Use& use) {
  for (int64_t first = items.first; first < items.limit; first += kCount * items.step) {
    decltype(load(first)) loaded[kCount];
    OPWHEEL_CUDA_UNROLL
    for (int k = 0; k < kCount; ++k) {
      loaded[k] = load(first + k * items.step < items.limit ? first + k * items.step : first);
    }
    OPWHEEL_CUDA_UNROLL
    for (int k = 0; k < kCount; ++k) {
      if (first + k * items.step < items.limit) use(first + k * items.step, loaded[k]);
    }
  }
}

// All threads of a block get the same items, so they may meet at barriers inside the loop.
__device__ inline Strided each_block(int64_t count) { return {blockIdx.x, gridDim.x, count}; }

}  // namespace opwheel::kernels::cuda

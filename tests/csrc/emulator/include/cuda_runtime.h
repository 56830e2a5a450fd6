// The part of CUDA that the kernels use, for a host compiler. See docs/development.md.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "../emulator.h"

#define CUDART_VERSION 0
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run one at a time, so each finds what the one before it left.
#define __shared__ static

// The runtime

enum cudaError_t {
  cudaSuccess,
  cudaErrorAssert,
  cudaErrorInvalidValue,
  cudaErrorInvalidConfiguration,
  cudaErrorNoKernelImageForDevice,
  cudaErrorStreamCaptureUnsupported,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount, cudaDevAttrMaxThreadsPerMultiProcessor };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum { cudaHostAllocPortable = 1, cudaHostAllocMapped = 2 };
using cudaStream_t = struct CUstream_st*;

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned flags);
cudaError_t cudaMemsetAsync(void* block, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

// Stands for kernel<<<blocks, threads, 0, stream>>>(arguments...).
template <class... Parameters>
void emulate_launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                    cudaStream_t stream, Parameters... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ... + 0) <= 4096);
  (__builtin_clear_padding(&arguments), ...);
  (emulator::refuse_host_pointers(&arguments, sizeof arguments), ...);
  auto thread = [&] { kernel(arguments...); };
  emulator::launch(
      blocks, threads, stream, [](void* erased) { (*static_cast<decltype(thread)*>(erased))(); },
      &thread);
}

// Threads

using emulator::blockDim;
using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

inline void __syncthreads(int line = __builtin_LINE()) { emulator::meet_block(line, false); }
inline int __syncthreads_count(int holds, int line = __builtin_LINE()) {
  return emulator::meet_block(line, holds);
}
inline int __syncthreads_or(int holds, int line = __builtin_LINE()) {
  return emulator::meet_block(line, holds) > 0;
}
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
  emulator::meet_warp(mask, line, emulator::Meeting::Barrier, 0);
}
inline unsigned __ballot_sync(unsigned mask, int holds, int line = __builtin_LINE()) {
  return emulator::meet_warp(mask, line, emulator::Meeting::Vote, holds != 0)[0];
}
inline int __any_sync(unsigned mask, int holds, int line = __builtin_LINE()) {
  return __ballot_sync(mask, holds, line) != 0;
}
inline int __all_sync(unsigned mask, int holds, int line = __builtin_LINE()) {
  return __ballot_sync(mask, holds, line) == mask;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int line = __builtin_LINE()) {
  static_assert(std::is_arithmetic_v<T>);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::meet_warp(mask, line, emulator::Meeting::Shuffle, bits)[source & 31];
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// Atomics. No other thread runs meanwhile, and the race detector does not see them.

#define EMULATE_ATOMIC(name, type, result)                                  \
  [[gnu::no_sanitize_thread]] inline type name(type* address, type value) { \
    const type old = *address;                                              \
    *address = result;                                                      \
    return old;                                                             \
  }
#define EMULATE_INTEGER_ATOMICS(type)                                                          \
  EMULATE_ATOMIC(atomicAdd, type, old + value)                                                 \
  EMULATE_ATOMIC(atomicExch, type, value)                                                      \
  EMULATE_ATOMIC(atomicMin, type, value < old ? value : old)                                   \
  EMULATE_ATOMIC(atomicMax, type, value > old ? value : old)                                   \
  EMULATE_ATOMIC(atomicOr, type, old | value)                                                  \
  EMULATE_ATOMIC(atomicAnd, type, (old & value))                                               \
  [[gnu::no_sanitize_thread]] inline type atomicCAS(type* address, type assumed, type value) { \
    const type old = *address;                                                                 \
    if (old == assumed) *address = value;                                                      \
    return old;                                                                                \
  }

EMULATE_INTEGER_ATOMICS(int)
EMULATE_INTEGER_ATOMICS(unsigned)
EMULATE_INTEGER_ATOMICS(unsigned long long)
EMULATE_ATOMIC(atomicMin, long long, value < old ? value : old)
EMULATE_ATOMIC(atomicMax, long long, value > old ? value : old)
EMULATE_ATOMIC(atomicAdd, float, old + value)
EMULATE_ATOMIC(atomicAdd, double, old + value)

// Bits

template <class To, class From>
To reinterpret_bits(From from) {
  return __builtin_bit_cast(To, from);
}

inline float __uint_as_float(unsigned bits) { return reinterpret_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return reinterpret_bits<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return reinterpret_bits<double>(bits); }
inline long long __double_as_longlong(double value) { return reinterpret_bits<long long>(value); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}

// Reads and writes elements on the device. The 16-bit floats are computed in float32.
#pragma once

#include <cuda_fp16.h>

#include "kernels/common/dtype.h"
#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {

template <class T>
__device__ inline Wide<T> widen(T stored) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__ushort_as_half(stored.bits));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return __uint_as_float(uint32_t{stored.bits} << 16);
  } else {
    return stored;
  }
}

// To nearest, and ties to even.
template <class T>
__device__ inline T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return {__half_as_ushort(__float2half_rn(value))};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const uint32_t bits = __float_as_uint(value);
    return {
        static_cast<uint16_t>(value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0)};
  } else {
    return value;
  }
}

// N elements that one instruction moves. Their address must be a multiple of their size.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};

template <int N, class T>
__device__ inline Pack<T, N> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <int N, class T>
__device__ inline void store_pack(T* to, const Pack<T, N>& pack) {
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

// Null counts as aligned.
template <class... Pointers>
bool are_aligned(int64_t bytes, Pointers... pointers) {
  return ((reinterpret_cast<uintptr_t>(pointers) % bytes == 0) && ...);
}

// The order of floating additions varies, so a deterministic call needs another way.
__device__ inline void atomic_add(float* sum, float value) { atomicAdd(sum, value); }

__device__ inline void atomic_add(double* sum, double value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 600
  atomicAdd(sum, value);
#else
  auto* const bits = reinterpret_cast<unsigned long long*>(sum);
  for (unsigned long long seen = *bits, assumed = ~seen; seen != assumed;) {
    assumed = seen;
    seen = atomicCAS(bits, assumed, __double_as_longlong(__longlong_as_double(assumed) + value));
  }
#endif
}

// Gives the sum before the addition.
__device__ inline int64_t atomic_add(int64_t* sum, int64_t value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(sum),
                   static_cast<unsigned long long>(value));
}

}  // namespace opwheel::kernels::cuda

#pragma once

#include "cuda_runtime.h"

using __half = _Float16;

inline __half __ushort_as_half(unsigned short bits) { return reinterpret_bits<__half>(bits); }
inline unsigned short __half_as_ushort(__half value) {
  return reinterpret_bits<unsigned short>(value);
}
inline float __half2float(__half value) { return value; }
inline __half __float2half_rn(float value) { return static_cast<__half>(value); }

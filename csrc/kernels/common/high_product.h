#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// The upper half of the 128-bit product.
OPWHEEL_PORTABLE inline uint64_t high_product(uint64_t a, uint64_t b) {
#if defined(__CUDA_ARCH__)
  return __umul64hi(a, b);
#elif defined(__SIZEOF_INT128__)
  return static_cast<uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
#else
  constexpr uint64_t kLow = 0xffffffff;
  const uint64_t first = (a >> 32) * (b & kLow) + ((a & kLow) * (b & kLow) >> 32);
  const uint64_t second = (a & kLow) * (b >> 32) + (first & kLow);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
#endif
}

}  // namespace opwheel::kernels

// Appends chosen lanes of a vector to an array, without a branch. See simd.h for the linkage.
#pragma once

#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// For each choice of 8 lanes, their numbers in 4 bits each.
struct ChosenLanes {
  constexpr ChosenLanes() : of() {
    for (int bits = 0; bits < 256; ++bits) {
      for (int lane = 7; lane >= 0; --lane) {
        if (bits >> lane & 1) of[bits] = of[bits] << 4 | lane;
      }
    }
  }
  uint32_t of[256];
};

// Gives their count. It may write to as many places as there are lanes.
template <class T>
[[gnu::always_inline]] inline int append_lanes(unsigned bits, Vec<T, kLanes<T>> lanes, T* to) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) {
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi32(bits, bit_cast<__m512i>(lanes)));
    return __builtin_popcount(bits);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4 && sizeof lanes == 32) {
    static constexpr ChosenLanes kChosen;
    const auto order = kChosen.of[bits] >> Vec<uint32_t, 8>{0, 4, 8, 12, 16, 20, 24, 28};
    const auto moved = _mm256_permutevar8x32_ps(bit_cast<__m256>(lanes), bit_cast<__m256i>(order));
    __builtin_memcpy(to, &moved, sizeof moved);
    return __builtin_popcount(bits);
  }
#endif
  int count = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    to[count] = lanes[lane];
    count += bits >> lane & 1;
  }
  return count;
}

// Appends first + i for each bit i among the lowest kLanes<int32_t>.
[[gnu::always_inline]] inline int append_numbers(unsigned bits, int32_t first, int32_t* to) {
  constexpr int N = kLanes<int32_t>;
  return append_lanes<int32_t>(bits & ((1u << N) - 1), rising<int32_t, N>() + first, to);
}

}  // namespace
}  // namespace opwheel::kernels

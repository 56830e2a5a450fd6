// The exponential, on vectors.
#pragma once

#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// e^x for x <= 0 or NaN, to about one unit in the last place.
template <int N>
inline Vec<float, N> exp_of_negative(Vec<float, N> x) {
  // Adding this rounds to a whole number, which then lies in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  constexpr float kLog2E = 1.44269504f, kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
  const auto shifted = x * kLog2E + kRounder, power = shifted - kRounder;
  const auto rest = x - power * kLn2High - power * kLn2Low;
  auto series = splat<N>(1.0f / 5040);
  OPWHEEL_UNROLL
  for (const float factorial : {720, 120, 24, 6, 2, 1, 1}) series = series * rest + 1 / factorial;
  // In two steps, so that a subnormal result is kept: a model may take its logarithm.
  const auto exponent = bit_cast<Vec<uint32_t, N>>(shifted) + (127u + 64u);
  return (x < -104.0f ? Vec<float, N>{} : series * bit_cast<Vec<float, N>>(exponent << 23)) *
         0x1p-64f;
}

template <int N>
inline Vec<double, N> exp_of_negative(Vec<double, N> x) {
#pragma GCC unroll 1
  for (int i = 0; i < N; ++i) x[i] = __builtin_exp(x[i]);
  return x;
}

}  // namespace
}  // namespace opwheel::kernels

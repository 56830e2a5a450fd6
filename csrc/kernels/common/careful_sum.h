// Sums that keep their digits and their range.
//
// Note [Sums of groups]
// A float32 sum stalls once it dwarfs its terms, and may overflow on the way to a result that fits.
// CUDA kernels therefore add in float64. The CPU's loops would lose much of their speed by that.
// They add blocks of kTermsPerBlock terms in float32, and only the blocks in float64. If the
// processor reports an overflow, what came out infinite or NaN is summed again with care.
#pragma once

#include "kernels/common/combine.h"

namespace opwheel::kernels {
namespace {

// A block is then within 2^-17 of the sum of its magnitudes. A byte that wraps can count them.
constexpr int64_t kTermsPerBlock = 128;

// What a sum or a product of many T is kept in.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

// What the CPU's loops keep a reduction in. A product cannot be taken in blocks, since one may
// overflow and the next be tiny.
template <class T, Reduce R>
using Running = std::conditional_t<R == Reduce::Product, Total<T>, Wide<T>>;

// No sum on the way overflows. `{}` is 0, and `result` divides by `count` if `reduce` is a mean.
template <class W>
struct CarefulSum;

template <>
struct CarefulSum<float> {
  OPWHEEL_PORTABLE static CarefulSum of(float value, float weight = 1) {
    return {double{value} * weight};
  }
  OPWHEEL_PORTABLE CarefulSum operator+(CarefulSum other) const { return {sum + other.sum}; }
  OPWHEEL_PORTABLE float result(int64_t count, Reduce reduce) const {
    return static_cast<float>(is_mean(reduce) ? mean_of<double>(sum, count, reduce) : sum);
  }

  double sum;
};

// The shrunken sum loses the smallest terms, so it counts only where the plain one overflows.
template <>
struct CarefulSum<double> {
  OPWHEEL_PORTABLE static CarefulSum of(double value, double weight = 1) {
    return {value * weight, value * 0x1p-64 * weight};
  }
  OPWHEEL_PORTABLE CarefulSum operator+(CarefulSum other) const {
    return {plain + other.plain, shrunken + other.shrunken};
  }
  OPWHEEL_PORTABLE double result(int64_t count, Reduce reduce) const {
    const int64_t divisor = is_mean(reduce) ? count : 1;
    if (plain - plain == 0) return mean_of<double>(plain, divisor, reduce);
    return mean_of<double>(shrunken, divisor, reduce) * 0x1p64;
  }

  double plain, shrunken;
};

// 128 bits in two's complement. Not every compiler of CUDA has __int128.
template <>
struct CarefulSum<int64_t> {
  OPWHEEL_PORTABLE static CarefulSum of(int64_t value, int64_t weight = 1) {
    const uint64_t term = static_cast<uint64_t>(value) * static_cast<uint64_t>(weight);
    return {term, 0 - (term >> 63)};
  }
  OPWHEEL_PORTABLE CarefulSum operator+(CarefulSum other) const {
    const uint64_t sum = low + other.low;
    return {sum, high + other.high + (sum < low)};
  }
  OPWHEEL_PORTABLE int64_t result(int64_t count, Reduce reduce) const {
    if (!is_mean(reduce) || count < 2) return static_cast<int64_t>(low);
    if (high == 0 - (low >> 63)) return mean_of<int64_t>(static_cast<int64_t>(low), count, reduce);
    // Long division of the magnitude.
    const bool negative = high >> 63;
    const CarefulSum magnitude = negative ? CarefulSum{~low, ~high} + of(1) : *this;
    const uint64_t divisor = count;
    uint64_t quotient = 0, rest = magnitude.high % divisor;
    for (int bit = 63; bit >= 0; --bit) {
      rest = rest << 1 | (magnitude.low >> bit & 1);
      quotient = quotient << 1 | (rest >= divisor);
      if (rest >= divisor) rest -= divisor;
    }
    const bool rounds_away = reduce == Reduce::FloorMean && rest != 0;
    return static_cast<int64_t>(negative ? 0 - quotient - rounds_away : quotient);
  }

  uint64_t low, high;
};

}  // namespace
}  // namespace opwheel::kernels

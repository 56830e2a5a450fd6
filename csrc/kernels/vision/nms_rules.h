// How nms ranks boxes, tells their classes apart, and compares an IoU with its threshold. All of it
// has internal linkage: see Note [Instruction sets].
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>
#include <type_traits>

#include "kernels/common/portable.h"

namespace opwheel::kernels {
namespace {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// The two zeros get the same bits.
template <class T>
OPWHEEL_PORTABLE inline BitsOf<T> canonical_bits(T value) {
  BitsOf<T> bits = 0;
  if (value != 0) memcpy(&bits, &value, sizeof bits);
  return bits;
}

// A key that falls as the score rises. NaN comes first, and the two zeros tie.
template <class T>
OPWHEEL_PORTABLE inline BitsOf<T> rank_key(T score) {
  constexpr BitsOf<T> kSign = BitsOf<T>{1} << (8 * sizeof(T) - 1);
  if (score != score) return 0;
  const BitsOf<T> bits = canonical_bits(score);
  return bits & kSign ? bits : kSign - 1 - bits;
}

// The largest T at or below the threshold, so that comparing in T equals comparing in double.
template <class T>
inline T rounded_down(double threshold) {
  const T nearest = static_cast<T>(threshold);
  if constexpr (std::is_same_v<T, float>) {
    if (nearest > threshold) return nextafterf(nearest, -INFINITY);
  }
  return nearest;
}

// `shared` and `both` are the areas of the intersection and the union, or vectors of them.
template <class V, class T>
OPWHEEL_PORTABLE inline auto exceeds(V shared, V both, T threshold) {
  return shared / both > threshold;
}

// Spares most pairs the slow division. With a positive threshold it passes all that exceed it.
template <class V, class T>
OPWHEEL_PORTABLE inline auto may_exceed(V shared, V both, T threshold) {
  return shared >= threshold * both;
}

}  // namespace
}  // namespace opwheel::kernels

// The arithmetic of a reduction, for vectors, scalars and CUDA alike.
#pragma once

#include <limits>

#include "kernels/common/portable.h"
#include "kernels/common/reduce_rows.h"

namespace opwheel::kernels {
namespace {

template <Reduce R>
using ReduceTag = std::integral_constant<Reduce, R>;

// Calls `body` with a compile-time tag. A mean is a sum that is divided afterwards.
template <class Body>
void visit_reduce(Reduce reduce, const Body& body) {
  if (reduce == Reduce::Product) return body(ReduceTag<Reduce::Product>{});
  if (reduce == Reduce::Min) return body(ReduceTag<Reduce::Min>{});
  if (reduce == Reduce::Max) return body(ReduceTag<Reduce::Max>{});
  body(ReduceTag<Reduce::Sum>{});
}

template <Reduce R, class T>
OPWHEEL_PORTABLE constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if (R == Reduce::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (R == Reduce::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  return R == Reduce::Product ? 1 : 0;
}

// Strict, so the first of a tie wins and NaN never does.
template <Reduce R, class V>
OPWHEEL_PORTABLE inline auto beats(V value, V best) {
  if constexpr (R == Reduce::Min) {
    return value < best;
  } else {
    return value > best;
  }
}

template <Reduce R, class V>
OPWHEEL_PORTABLE inline V combine(V so_far, V value) {
  if constexpr (R == Reduce::Sum) {
    return so_far + value;
  } else if constexpr (R == Reduce::Product) {
    return so_far * value;
  } else {
    return beats<R>(value, so_far) ? value : so_far;
  }
}

// An empty group divides by 1.
template <class T, class V>
OPWHEEL_PORTABLE inline V mean_of(V sum, int64_t count, Reduce rounding) {
  const T divisor = static_cast<T>(count > 1 ? count : 1);
  const V quotient = sum / divisor;
  if constexpr (std::is_integral_v<T>) {
    if (rounding == Reduce::FloorMean) return quotient * divisor > sum ? quotient - 1 : quotient;
  }
  return quotient;
}

}  // namespace
}  // namespace opwheel::kernels

// The arithmetic of a B-spline basis along one dimension.
#pragma once

#include <array>

#include "kernels/points/spline.h"

namespace opwheel::kernels {

template <class T>
using Pieces = std::array<T, kHighestSplineDegree + 1>;

// The uniform B-splines that are not 0 at `t` within an interval.
template <class T>
OPWHEEL_PORTABLE Pieces<T> values_at(T t, int64_t degree) {
  const T rest = 1 - t;
  if (degree == 1) return {rest, t};
  if (degree == 2) return {rest * rest / 2, t * rest + T{0.5}, t * t / 2};
  const auto inner = [](T u) { return (u * u * (3 * u - 6) + 4) / 6; };
  return {rest * rest * rest / 6, inner(t), inner(rest), t * t * t / 6};
}

template <class T>
OPWHEEL_PORTABLE Pieces<T> slopes_at(T t, int64_t degree) {
  const T rest = 1 - t;
  if (degree == 1) return {-1, 1};
  if (degree == 2) return {-rest, rest - t, t};
  const auto inner = [](T u) { return u * (3 * u - 4) / 2; };
  return {-rest * rest / 2, inner(t), -inner(rest), t * t / 2};
}

// In intervals from 0. Upstream's rounding to T decides at a knot, and so is kept where it leaves
// enough digits for the place within an interval.
template <class T>
OPWHEEL_PORTABLE double position_of(const SplineBasis& spline, int64_t edge, int64_t dim) {
  const T pseudo = static_cast<const T*>(spline.pseudo)[edge * spline.dims + dim];
  const int64_t intervals = spline.intervals(dim);
  if (intervals <= 256) return pseudo * static_cast<T>(intervals);
  return pseudo * static_cast<double>(intervals);
}

// As upstream, a value past 1 wraps around, and so does one a little below 0.
OPWHEEL_PORTABLE inline bool has_control_point(double position) {
  return position > -1 && position < 0x1p60;
}

// For a position that has a control point. Not by floor(), which baseline x86 has no instruction
// for.
template <class T>
OPWHEEL_PORTABLE T within_interval(double position) {
  return static_cast<T>(position -
                        static_cast<double>(static_cast<int64_t>(position) - (position < 0)));
}

}  // namespace opwheel::kernels

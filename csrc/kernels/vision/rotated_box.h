// The geometry of rotated boxes. It is all in double, since nearly parallel edges lose digits.
#pragma once

#include <math.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/common/portable.h"
#include "kernels/vision/integer_rest.h"

namespace opwheel::kernels {

struct RotatedBox {
  static constexpr int kFields = 5;

  RotatedBox() = default;
  OPWHEEL_PORTABLE inline RotatedBox(double cx, double cy, double width, double height,
                                     double degrees);
  template <class T>
  OPWHEEL_PORTABLE explicit RotatedBox(const T* row)
      : RotatedBox(row[0], row[1], row[2], row[3], row[4]) {}

  OPWHEEL_PORTABLE static RotatedBox of_integers(const int64_t* row) {
    const auto at = [&](int field) { return static_cast<double>(row[field]); };
    RotatedBox box(at(0), at(1), at(2), at(3), static_cast<double>(row[4] % 360));
    box.cx_rest = rest_of(row[0]);
    box.cy_rest = rest_of(row[1]);
    box.radius += std::abs(box.cx_rest) + std::abs(box.cy_rest);
    return box;
  }

  OPWHEEL_PORTABLE double right_of(const RotatedBox& other) const {
    return (cx - other.cx) + (cx_rest - other.cx_rest);
  }
  OPWHEEL_PORTABLE double below(const RotatedBox& other) const {
    return (cy - other.cy) + (cy_rest - other.cy_rest);
  }
  OPWHEEL_PORTABLE double area() const { return width * height; }

  double cx, cy, width, height;
  // With y pointing down, the width lies along (cos, -sin) and the height along (sin, cos).
  double cos, sin;
  // Of a circle at (cx, cy) around the box. It is NaN if the box has no area or is not finite, and
  // such a box overlaps nothing.
  double radius;
  float cx_rest, cy_rest;
};

// Where the squares overflow or underflow, it errs towards true.
OPWHEEL_PORTABLE inline bool may_overlap(double dx, double dy, double radii) {
  constexpr double kLeast = std::numeric_limits<double>::min();
  return dx * dx + dy * dy <= radii * radii + kLeast;
}

OPWHEEL_PORTABLE inline bool may_overlap(const RotatedBox& a, const RotatedBox& b) {
  return may_overlap(a.cx - b.cx, a.cy - b.cy, a.radius + b.radius);
}

namespace clipping {

constexpr double kRadiansPerDegree = 3.14159265358979323846 / 180;

using Point = std::array<double, 2>;

// A box as seen from another, whose centre is the origin and whose sides are the axes.
struct Seen {
  OPWHEEL_PORTABLE Seen(const RotatedBox& box, const RotatedBox& from) : half(halves_of(box)) {
    const auto turned = [&](double x, double y) {
      return Point{x * from.cos - y * from.sin, x * from.sin + y * from.cos};
    };
    centre = turned(box.right_of(from), box.below(from));
    axes[0] = turned(box.cos, -box.sin);
    axes[1] = turned(box.sin, box.cos);
    blur = std::abs(from.cos * from.sin) * (std::abs(centre[0]) + std::abs(centre[1]));
  }

  OPWHEEL_PORTABLE static Point halves_of(const RotatedBox& box) {
    return {std::abs(box.width) / 2, std::abs(box.height) / 2};
  }

  OPWHEEL_PORTABLE Point corner(double along_width, double along_height) const {
    const double a = along_width * half[0], b = along_height * half[1];
    return {centre[0] + a * axes[0][0] + b * axes[1][0],
            centre[1] + a * axes[0][1] + b * axes[1][1]};
  }

  Point half, centre, axes[2];
  double blur;  // the size of the terms that cancel in `centre`
};

// A convex polygon gains one corner from a cut. Rounding may dent it, and then it gains half at
// most.
constexpr int kMostCorners = 20;

// Keeps the part where sign * point[axis] <= limit, and gives the new count of corners.
OPWHEEL_PORTABLE inline int cut(const Point* from, int count, int axis, double sign, double limit,
                                Point* to) {
  int kept = 0;
  for (int i = 0, before = count - 1; i < count; before = i++) {
    const double was = sign * from[before][axis] - limit, is = sign * from[i][axis] - limit;
    if ((was <= 0) != (is <= 0)) {
      const double start = from[before][1 - axis];
      to[kept][axis] = sign * limit;
      to[kept++][1 - axis] = start + (from[i][1 - axis] - start) * (was / (was - is));
    }
    if (is <= 0) to[kept++] = from[i];
  }
  return kept;
}

OPWHEEL_PORTABLE inline double shared_area(const RotatedBox& box, const RotatedBox& other) {
  const Seen seen(box, other);
  const Point limits = Seen::halves_of(other);
  Point corners[kMostCorners], spare[kMostCorners];
  corners[0] = seen.corner(-1, -1);
  corners[1] = seen.corner(1, -1);
  corners[2] = seen.corner(1, 1);
  corners[3] = seen.corner(-1, 1);
  int count = 4;
  for (int axis = 0; axis < 2; ++axis) {
    count = cut(corners, count, axis, 1, limits[axis], spare);
    count = cut(spare, count, axis, -1, limits[axis], corners);
  }
  double twice = 0;
  for (int i = 2; i < count; ++i) {
    const Point &origin = corners[0], &a = corners[i - 1], &b = corners[i];
    twice += (a[0] - origin[0]) * (b[1] - origin[1]) - (a[1] - origin[1]) * (b[0] - origin[0]);
  }
  return std::min(std::min(std::abs(twice) / 2, box.area()), other.area());
}

// Sides are parallel, and lie on one line, if they do so but for this much rounding.
constexpr double kRounding = 0x1p-46;

// Measured from the middle of a side. It is empty if from >= to.
struct Stretch {
  double from, to;
  double share;  // sides that coincide take half each, as those of upright boxes do
};

// That of the side that faces sign * axes[facing] which lies within `limits`.
OPWHEEL_PORTABLE inline Stretch stretch_inside(const Seen& seen, int facing, double sign,
                                               Point limits) {
  Stretch stretch{-seen.half[1 - facing], seen.half[1 - facing], 1};
  for (int axis = 0; axis < 2; ++axis) {
    const double outwards = sign * seen.half[facing] * seen.axes[facing][axis];
    const double middle = seen.centre[axis] + outwards, slope = seen.axes[1 - facing][axis];
    if (std::abs(slope) <= kRounding) {
      const double gap = std::abs(middle) - limits[axis];
      const double doubt = kRounding * (seen.blur + seen.half[facing] + limits[axis]);
      if (gap > doubt) return {};
      if (gap >= -doubt && (middle > 0) == (outwards > 0)) stretch.share = 0.5;
      continue;
    }
    const double a = (-limits[axis] - middle) / slope, b = (limits[axis] - middle) / slope;
    stretch.from = std::max(stretch.from, std::min(a, b));
    stretch.to = std::min(stretch.to, std::max(a, b));
  }
  return stretch;
}

// Two boxes in a unit of length in which their areas stay in range.
struct ScaledPair {
  OPWHEEL_PORTABLE ScaledPair(const RotatedBox& first, const RotatedBox& second)
      : box(first), other(second) {
    if (!is_needed(first, second)) return;
    const auto fitting = [](const RotatedBox& each) {
      const int width = ilogb(each.width), height = ilogb(each.height);
      return std::max((width + height) / 2, std::max(width, height) - 1000);
    };
    unit = std::max(fitting(first), fitting(second));
    const auto scaled = [&](double apart, double halves_apart) {
      return isfinite(apart) ? ldexp(apart, -unit) : ldexp(halves_apart, 1 - unit);
    };
    box.cx = scaled(first.right_of(second), first.cx / 2 - second.cx / 2);
    box.cy = scaled(first.below(second), first.cy / 2 - second.cy / 2);
    other.cx = other.cy = box.cx_rest = box.cy_rest = other.cx_rest = other.cy_rest = 0;
    box.width = ldexp(box.width, -unit), box.height = ldexp(box.height, -unit);
    other.width = ldexp(other.width, -unit), other.height = ldexp(other.height, -unit);
  }

  OPWHEEL_PORTABLE static bool is_needed(const RotatedBox& first, const RotatedBox& second) {
    return !(first.area() + second.area() > 0x1p-400 && first.radius + second.radius < 0x1p200);
  }

  RotatedBox box, other;
  int unit = 0;  // as a power of two
};

OPWHEEL_PORTABLE inline double plain_iou(const RotatedBox& box, const RotatedBox& other) {
  const double shared = shared_area(box, other);
  return shared / (box.area() + other.area() - shared);
}

}  // namespace clipping

OPWHEEL_PORTABLE inline RotatedBox::RotatedBox(double cx, double cy, double width, double height,
                                               double degrees)
    : cx(cx), cy(cy), width(width), height(height), cx_rest(0), cy_rest(0) {
  // Whole quarter turns are taken out first, so that upright boxes stay exactly upright.
  int quarters = 0;
  const double rest = std::remquo(degrees, 90.0, &quarters) * clipping::kRadiansPerDegree;
  cos = std::cos(rest);
  sin = std::sin(rest);
  for (quarters &= 3; quarters > 0; --quarters) {
    const double old_sin = sin;
    sin = cos;
    cos = -old_sin;
  }
  const bool has_area = (width > 0 && height > 0) || (width < 0 && height < 0);
  const bool is_finite =
      isfinite(cx) && isfinite(cy) && isfinite(width) && isfinite(height) && isfinite(degrees);
  radius = has_area && is_finite ? hypot(width / 2, height / 2)
                                 : std::numeric_limits<double>::quiet_NaN();
}

// It needs may_overlap(box, other).
OPWHEEL_PORTABLE inline double iou(const RotatedBox& box, const RotatedBox& other) {
  if (!clipping::ScaledPair::is_needed(box, other)) return clipping::plain_iou(box, other);
  const clipping::ScaledPair pair(box, other);
  return clipping::plain_iou(pair.box, pair.other);
}

// With respect to the five numbers of `first`. It needs may_overlap(first, second).
// The shared area grows by how fast each stretch of our sides inside `second` moves outwards.
OPWHEEL_PORTABLE inline std::array<double, 5> iou_gradient(const RotatedBox& first,
                                                           const RotatedBox& second) {
  using namespace clipping;
  const ScaledPair pair(first, second);
  const RotatedBox &box = pair.box, &other = pair.other;
  const Seen seen(box, other);
  const Point normals[] = {{box.cos, -box.sin}, {box.sin, box.cos}};
  std::array<double, 5> gradient{};
  for (int facing = 0; facing < 2; ++facing) {
    for (int sign = -1; sign <= 1; sign += 2) {
      const auto [from, to, share] = stretch_inside(seen, facing, sign, Seen::halves_of(other));
      if (from >= to) continue;
      const double length = share * (to - from);
      gradient[0] += sign * normals[facing][0] * length;
      gradient[1] += sign * normals[facing][1] * length;
      gradient[2 + facing] += std::copysign(length / 2, box.width);
      gradient[4] += (facing ? -sign : sign) * length * (to + from) / 2 * kRadiansPerDegree;
    }
  }
  const double shared = shared_area(box, other), both = box.area() + other.area() - shared;
  for (double& each : gradient) each *= (both + shared) / both / both;
  gradient[2] -= shared / both / both * box.height;
  gradient[3] -= shared / both / both * box.width;
  if (pair.unit != 0) {
    for (int field = 0; field < 4; ++field) gradient[field] = ldexp(gradient[field], -pair.unit);
  }
  return gradient;
}

}  // namespace opwheel::kernels

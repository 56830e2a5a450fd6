// The geometry of rotated boxes. It is all in double, since nearly parallel edges lose digits.
#pragma once

#include <array>

namespace opwheel::kernels {

struct RotatedBox {
  RotatedBox() = default;
  RotatedBox(double cx, double cy, double width, double height, double degrees);
  template <class T>
  explicit RotatedBox(const T* row) : RotatedBox(row[0], row[1], row[2], row[3], row[4]) {}

  double cx, cy, width, height;
  // With y pointing down, the width lies along (cos, -sin) and the height along (sin, cos).
  double cos, sin;
  // Of a circle around the box. It is NaN if the box has no area or is not finite, and such a box
  // overlaps nothing.
  double radius;
};

inline bool may_overlap(double dx, double dy, double radii) {
  return dx * dx + dy * dy < radii * radii;
}

inline bool may_overlap(const RotatedBox& a, const RotatedBox& b) {
  return may_overlap(a.cx - b.cx, a.cy - b.cy, a.radius + b.radius);
}

// These two need may_overlap(box, other).
double iou(const RotatedBox& box, const RotatedBox& other);
// With respect to the five numbers of `box`.
std::array<double, 5> iou_gradient(const RotatedBox& box, const RotatedBox& other);

}  // namespace opwheel::kernels

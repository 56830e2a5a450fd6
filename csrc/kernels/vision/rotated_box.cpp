#include "kernels/vision/rotated_box.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace opwheel::kernels {
namespace {

constexpr double kRadiansPerDegree = 3.14159265358979323846 / 180;
// As upstream.
constexpr double kSmallestArea = 1e-14;

using Point = std::array<double, 2>;

// A box as seen from another, whose centre is the origin and whose sides are the axes.
struct Seen {
  Seen(const RotatedBox& box, const RotatedBox& from) : half(halves_of(box)) {
    const auto turned = [&](double x, double y) {
      return Point{x * from.cos - y * from.sin, x * from.sin + y * from.cos};
    };
    centre = turned(box.cx - from.cx, box.cy - from.cy);
    axes[0] = turned(box.cos, -box.sin);
    axes[1] = turned(box.sin, box.cos);
  }

  static Point halves_of(const RotatedBox& box) {
    return {std::abs(box.width) / 2, std::abs(box.height) / 2};
  }

  Point corner(double along_width, double along_height) const {
    const double a = along_width * half[0], b = along_height * half[1];
    return {centre[0] + a * axes[0][0] + b * axes[1][0],
            centre[1] + a * axes[0][1] + b * axes[1][1]};
  }

  Point half, centre, axes[2];
};

// A convex polygon gains one corner from a cut. Rounding may dent it, and then it gains half at
// most.
constexpr int kMostCorners = 20;

// Keeps the part where sign * point[axis] <= limit, and gives the new count of corners.
int cut(const Point* from, int count, int axis, double sign, double limit, Point* to) {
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

double area_of(const RotatedBox& box) { return box.width * box.height; }

double shared_area(const RotatedBox& box, const RotatedBox& other) {
  const Seen seen(box, other);
  const Point limits = Seen::halves_of(other);
  Point corners[kMostCorners], spare[kMostCorners];
  corners[0] = seen.corner(-1, -1);
  corners[1] = seen.corner(1, -1);
  corners[2] = seen.corner(1, 1);
  corners[3] = seen.corner(-1, 1);
  int count = 4;
  for (const int axis : {0, 1}) {
    count = cut(corners, count, axis, 1, limits[axis], spare);
    count = cut(spare, count, axis, -1, limits[axis], corners);
  }
  double twice = 0;
  for (int i = 2; i < count; ++i) {
    const Point &origin = corners[0], &a = corners[i - 1], &b = corners[i];
    twice += (a[0] - origin[0]) * (b[1] - origin[1]) - (a[1] - origin[1]) * (b[0] - origin[0]);
  }
  return std::min({std::abs(twice) / 2, area_of(box), area_of(other)});
}

// The stretch of the side that faces sign * axes[facing] which lies within `limits`, measured from
// the middle of the side. It is empty if first >= second.
std::pair<double, double> stretch_inside(const Seen& seen, int facing, double sign, Point limits) {
  double from = -seen.half[1 - facing], to = seen.half[1 - facing];
  for (const int axis : {0, 1}) {
    const double middle = seen.centre[axis] + sign * seen.half[facing] * seen.axes[facing][axis];
    const double slope = seen.axes[1 - facing][axis];
    if (slope == 0 && std::abs(middle) > limits[axis]) return {0, 0};
    if (slope == 0) continue;
    const double a = (-limits[axis] - middle) / slope, b = (limits[axis] - middle) / slope;
    from = std::max(from, std::min(a, b));
    to = std::min(to, std::max(a, b));
  }
  return {from, to};
}

}  // namespace

RotatedBox::RotatedBox(double cx, double cy, double width, double height, double degrees)
    : cx(cx), cy(cy), width(width), height(height) {
  // Whole quarter turns are taken out first, so that upright boxes stay exactly upright.
  int quarters = 0;
  const double rest = std::remquo(degrees, 90.0, &quarters) * kRadiansPerDegree;
  cos = std::cos(rest);
  sin = std::sin(rest);
  for (quarters &= 3; quarters > 0; --quarters) cos = -std::exchange(sin, cos);
  const double area = width * height;
  const bool is_proper = area >= kSmallestArea && std::isfinite(area + cx + cy + degrees);
  radius = is_proper ? std::sqrt(width * width + height * height) / 2 : NAN;
}

double iou(const RotatedBox& box, const RotatedBox& other) {
  const double shared = shared_area(box, other);
  return shared / (area_of(box) + area_of(other) - shared);
}

// The shared area grows by how fast each stretch of our sides inside `other` moves outwards.
std::array<double, 5> iou_gradient(const RotatedBox& box, const RotatedBox& other) {
  const Seen seen(box, other);
  const Point normals[] = {{box.cos, -box.sin}, {box.sin, box.cos}};
  std::array<double, 5> gradient{};
  for (const int facing : {0, 1}) {
    for (const double sign : {-1.0, 1.0}) {
      const auto [from, to] = stretch_inside(seen, facing, sign, Seen::halves_of(other));
      if (from >= to) continue;
      gradient[0] += sign * normals[facing][0] * (to - from);
      gradient[1] += sign * normals[facing][1] * (to - from);
      gradient[2 + facing] += std::copysign((to - from) / 2, box.width);
      gradient[4] += (facing ? -sign : sign) * (to * to - from * from) / 2 * kRadiansPerDegree;
    }
  }
  const double shared = shared_area(box, other), both = area_of(box) + area_of(other) - shared;
  for (double& each : gradient) each *= (both + shared) / both / both;
  gradient[2] -= shared / both / both * box.height;
  gradient[3] -= shared / both / both * box.width;
  return gradient;
}

}  // namespace opwheel::kernels

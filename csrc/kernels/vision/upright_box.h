// The geometry of upright boxes. V is a float, a double, or a vector that holds one of them for
// each of several boxes. All of it has internal linkage: see Note [Instruction sets].
#pragma once

#include <array>

#include "kernels/common/portable.h"

namespace opwheel::kernels {
namespace {

// Aligned, so that a GPU loads it in one piece.
template <class V>
struct alignas(sizeof(V) > 16 ? sizeof(V) : 16) UprightBox {
  static constexpr int kFields = 4;

  UprightBox() = default;
  OPWHEEL_PORTABLE UprightBox(V x1, V y1, V x2, V y2) : low{x1, y1}, high{x2, y2} {}
  template <class T>
  OPWHEEL_PORTABLE explicit UprightBox(const T* row) : UprightBox(row[0], row[1], row[2], row[3]) {}

  OPWHEEL_PORTABLE V side(int axis) const { return high[axis] - low[axis]; }
  OPWHEEL_PORTABLE V area() const { return side(0) * side(1); }

  V low[2], high[2];
};

// Negative if they lie apart along the axis.
template <class V>
OPWHEEL_PORTABLE inline V shared_side(const UprightBox<V>& a, const UprightBox<V>& b, int axis) {
  const V a_low = a.low[axis], a_high = a.high[axis], b_low = b.low[axis], b_high = b.high[axis];
  return (b_high < a_high ? b_high : a_high) - (b_low > a_low ? b_low : a_low);
}

template <class V>
OPWHEEL_PORTABLE inline V shared_area(const UprightBox<V>& a, const UprightBox<V>& b) {
  const V width = shared_side(a, b, 0), height = shared_side(a, b, 1), zero{};
  return (width > zero ? width : zero) * (height > zero ? height : zero);
}

template <class V>
OPWHEEL_PORTABLE inline V iou(const UprightBox<V>& a, const UprightBox<V>& b) {
  const V shared = shared_area(a, b);
  return shared / (a.area() + b.area() - shared);
}

// Boxes that touch count, so that the gradient draws them together, as torchvision 0.24's does.
template <class T>
OPWHEEL_PORTABLE inline bool may_overlap(const UprightBox<T>& a, const UprightBox<T>& b) {
  return !(shared_side(a, b, 0) < 0) && !(shared_side(a, b, 1) < 0);
}

// With respect to the four numbers of `box`. Its sides are Numbers, and `edge(box, field)` gives
// what its four numbers compare by.
template <class Number, class Box, class Edge>
OPWHEEL_PORTABLE inline std::array<double, 4> gradient_in(const Box& box, const Box& other,
                                                          const Edge& edge) {
  // Edges that coincide take half each, as in torch's min and max.
  const auto share = [&](const Box& a, const Box& b, int field) {
    return Number(edge(a, field) > edge(b, field) ? 1 : edge(a, field) == edge(b, field) ? 0.5 : 0);
  };
  const Number sides[] = {shared_side(box, other, 0), shared_side(box, other, 1)};
  const Number shared = sides[0] * sides[1], both = box.area() + other.area() - shared;
  std::array<double, 4> gradient;
  for (int axis = 0; axis < 2; ++axis) {
    const Number inner = sides[1 - axis] * (both + shared) / (both * both);
    const Number outer = box.side(1 - axis) * shared / (both * both);
    gradient[axis] = static_cast<double>(outer - inner * share(box, other, axis));
    gradient[2 + axis] = static_cast<double>(inner * share(other, box, 2 + axis) - outer);
  }
  return gradient;
}

// It needs may_overlap(first, second).
template <class T>
OPWHEEL_PORTABLE inline std::array<double, 4> iou_gradient(const UprightBox<T>& first,
                                                           const UprightBox<T>& second) {
  const auto in_double = [](const UprightBox<T>& box) {
    return UprightBox<double>(box.low[0], box.low[1], box.high[0], box.high[1]);
  };
  return gradient_in<double>(in_double(first), in_double(second),
                             [](const UprightBox<double>& of, int field) {
                               return field < 2 ? of.low[field] : of.high[field - 2];
                             });
}

}  // namespace
}  // namespace opwheel::kernels

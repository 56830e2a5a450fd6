// The geometry of upright boxes where plain arithmetic would fail: an area may lie beyond its
// float's range, and a coordinate may be an integer that no float holds. Elsewhere the results
// have the bits of upright_box.h's. All of it has internal linkage: see Note [Instruction sets].
#pragma once

#include <math.h>

#include <limits>
#include <type_traits>

#include "kernels/vision/integer_rest.h"
#include "kernels/vision/upright_box.h"

namespace opwheel::kernels {
namespace {

// A float that rounds as T does, and neither overflows nor underflows.
template <class T>
class Unbounded {
 public:
  Unbounded() = default;
  OPWHEEL_PORTABLE explicit Unbounded(T value, int exponent = 0) {
    constexpr int kOfZero = -(1 << 20);
    int own = 0;
    fraction_ = static_cast<T>(frexp(double{value}, &own));
    exponent_ = value == 0 ? kOfZero : value - value == 0 ? exponent + own : 0;
  }

  OPWHEEL_PORTABLE explicit operator T() const { return in_units_of(0); }
  OPWHEEL_PORTABLE bool is_negative() const { return fraction_ < 0; }

  OPWHEEL_PORTABLE Unbounded operator*(Unbounded other) const {
    return Unbounded(fraction_ * other.fraction_, exponent_ + other.exponent_);
  }
  OPWHEEL_PORTABLE Unbounded operator/(Unbounded other) const {
    return Unbounded(fraction_ / other.fraction_, exponent_ - other.exponent_);
  }
  OPWHEEL_PORTABLE Unbounded operator+(Unbounded other) const {
    const int unit = exponent_ > other.exponent_ ? exponent_ : other.exponent_;
    return Unbounded(in_units_of(unit) + other.in_units_of(unit), unit);
  }
  OPWHEEL_PORTABLE Unbounded operator-(Unbounded other) const {
    other.fraction_ = -other.fraction_;
    return *this + other;
  }

 private:
  OPWHEEL_PORTABLE T in_units_of(int exponent) const {
    return static_cast<T>(ldexp(double{fraction_}, exponent_ - exponent));
  }

  T fraction_;
  int exponent_;
};

// It stands for nearest + rest.
template <class T>
struct Coordinate {
  OPWHEEL_PORTABLE bool operator>(Coordinate other) const {
    return nearest > other.nearest || (nearest == other.nearest && rest > other.rest);
  }
  OPWHEEL_PORTABLE bool operator==(Coordinate other) const {
    return nearest == other.nearest && rest == other.rest;
  }
  OPWHEEL_PORTABLE Unbounded<T> operator-(Coordinate other) const {
    const T whole = (nearest - other.nearest) + (rest - other.rest);
    return whole - whole == 0 ? Unbounded<T>(whole)
                              : Unbounded<T>(nearest / 2 - other.nearest / 2, 1);
  }

  T nearest, rest;
};

// Plain arithmetic is right for ordinary coordinates: no product of two differences leaves the
// range, and for double, in which gradients are found, no product of four. V is T or a vector.
template <class T, class V>
OPWHEEL_PORTABLE inline auto is_unusual(V at) {
  constexpr T kLeast = static_cast<T>(sizeof(T) == 4 ? 0x1p-39 : 0x1p-200);
  constexpr T kMost = static_cast<T>(sizeof(T) == 4 ? 0x1p61 : 0x1p250);
  // What is not finite gives the same either way.
  constexpr T kLastFinite = std::numeric_limits<T>::max();
  const V size = at < 0 ? -at : at;
  return ((size > 0) & (size < kLeast)) | ((size > kMost) & (size <= kLastFinite));
}

template <class T>
OPWHEEL_PORTABLE inline bool is_ordinary(const UprightBox<T>& box) {
  return !is_unusual<T>(box.low[0]) && !is_unusual<T>(box.low[1]) && !is_unusual<T>(box.high[0]) &&
         !is_unusual<T>(box.high[1]);
}

template <class T>
struct ExactBox {
  static constexpr int kFields = 4;

  ExactBox() = default;
  OPWHEEL_PORTABLE explicit ExactBox(const UprightBox<T>& box) : nearest(box), rests(0, 0, 0, 0) {}
  // `integers` is optional: what `row` was rounded from.
  OPWHEEL_PORTABLE ExactBox(const T* row, const int64_t* integers) : ExactBox(UprightBox<T>(row)) {
    for (int axis = 0; integers && axis < 2; ++axis) {
      rests.low[axis] = rest_of(integers[axis]);
      rests.high[axis] = rest_of(integers[2 + axis]);
    }
  }

  OPWHEEL_PORTABLE Coordinate<T> low(int axis) const {
    return {nearest.low[axis], rests.low[axis]};
  }
  OPWHEEL_PORTABLE Coordinate<T> high(int axis) const {
    return {nearest.high[axis], rests.high[axis]};
  }
  OPWHEEL_PORTABLE Unbounded<T> side(int axis) const { return high(axis) - low(axis); }
  OPWHEEL_PORTABLE Unbounded<T> area() const { return side(0) * side(1); }
  OPWHEEL_PORTABLE bool is_rounded() const {
    return rests.low[0] != 0 || rests.low[1] != 0 || rests.high[0] != 0 || rests.high[1] != 0;
  }

  UprightBox<T> nearest, rests;
};

template <class T>
OPWHEEL_PORTABLE inline bool is_ordinary(const ExactBox<T>& box) {
  return is_ordinary(box.nearest) && !box.is_rounded();
}

template <class T>
OPWHEEL_PORTABLE inline Unbounded<T> shared_side(const ExactBox<T>& a, const ExactBox<T>& b,
                                                 int axis) {
  return (a.high(axis) > b.high(axis) ? b.high(axis) : a.high(axis)) -
         (b.low(axis) > a.low(axis) ? b.low(axis) : a.low(axis));
}

template <class T>
OPWHEEL_PORTABLE inline T unbounded_iou(const ExactBox<T>& a, const ExactBox<T>& b) {
  const Unbounded<T> width = shared_side(a, b, 0), height = shared_side(a, b, 1), zero(0);
  const auto shared = (width.is_negative() ? zero : width) * (height.is_negative() ? zero : height);
  return static_cast<T>(shared / (a.area() + b.area() - shared));
}

// Whether the plain areas of a pair's intersection and union have kept their digits.
template <class T>
OPWHEEL_PORTABLE inline bool are_in_range(const UprightBox<T>& a, const UprightBox<T>& b, T shared,
                                          T both) {
  constexpr T kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
  const T size = both < 0 ? -both : both;
  return size >= kLeast && size <= kMost &&
         (shared >= kLeast || shared_side(a, b, 0) <= 0 || shared_side(a, b, 1) <= 0);
}

template <class T>
OPWHEEL_PORTABLE inline T iou_at_any_size(const UprightBox<T>& a, const UprightBox<T>& b) {
  const T shared = shared_area(a, b), both = a.area() + b.area() - shared;
  if (are_in_range(a, b, shared, both)) return shared / both;
  return unbounded_iou(ExactBox<T>(a), ExactBox<T>(b));
}

template <class T>
OPWHEEL_PORTABLE inline T iou(const ExactBox<T>& a, const ExactBox<T>& b) {
  if (a.is_rounded() || b.is_rounded()) return unbounded_iou(a, b);
  return iou_at_any_size(a.nearest, b.nearest);
}

template <class T>
OPWHEEL_PORTABLE inline bool may_overlap(const ExactBox<T>& a, const ExactBox<T>& b) {
  // Rounding keeps the order, so it cannot part two boxes.
  return may_overlap(a.nearest, b.nearest) && !shared_side(a, b, 0).is_negative() &&
         !shared_side(a, b, 1).is_negative();
}

template <class T>
OPWHEEL_PORTABLE inline std::array<double, 4> iou_gradient(const ExactBox<T>& box,
                                                           const ExactBox<T>& other) {
  if (is_ordinary(box) && is_ordinary(other)) return iou_gradient(box.nearest, other.nearest);
  return gradient_in<Unbounded<T>>(box, other, [](const ExactBox<T>& of, int field) {
    return field < 2 ? of.low(field) : of.high(field - 2);
  });
}

// Gradients are found in double, whose range is enough for any boxes of floats.
template <class T>
using BoxForGradients = std::conditional_t<sizeof(T) == 4, UprightBox<T>, ExactBox<T>>;

}  // namespace
}  // namespace opwheel::kernels

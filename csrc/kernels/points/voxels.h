// The voxel that a coordinate lies in, along one axis.
#pragma once

#include <math.h>

#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// Any float or int64, as an exact sum.
struct Number {
  double high, low;

  OPWHEEL_PORTABLE Number times(double factor) const { return {high * factor, low * factor}; }
};

OPWHEEL_PORTABLE inline Number number_of(double value) { return {value, 0}; }

OPWHEEL_PORTABLE inline Number number_of(int64_t value) {
  constexpr int64_t kMostHeld = int64_t{1} << 53;
  const int64_t low = value > kMostHeld || value < -kMostHeld ? value % 1024 : 0;
  return {static_cast<double>(value - low), static_cast<double>(low)};
}

// Which steps of (coordinate - start) / size round to float32. Upstream's do as torch promotes the
// dtypes, and for a point on the edge of a voxel that decides.
struct Rounding {
  bool difference, quotient;
  bool is_of_integer;  // the coordinate, whose digits may not be rounded away
};

// A sum of up to 12 doubles that does not round: each part holds what the next one could not.
class ExactSum {
 public:
  OPWHEEL_PORTABLE void add(double term) {
    for (int i = 0; i < count_; ++i) {
      const double sum = term + parts_[i], taken = sum - term;
      parts_[i] = (term - (sum - taken)) + (parts_[i] - taken);
      term = sum;
    }
    parts_[count_++] = term;
  }

  OPWHEEL_PORTABLE void add_product(double a, double b) {
    if (a == 0 || b == 0) return;
    add(a * b);
    add(fma(a, b, -(a * b)));
  }

  // It has the sign of the sum.
  OPWHEEL_PORTABLE double rounded() const {
    double sum = 0;
    for (int i = count_; i-- > 0;) sum += parts_[i];
    return sum;
  }

 private:
  double parts_[12] = {};
  int count_ = 0;
};

// to - from - cells * size
OPWHEEL_PORTABLE inline double left_over(Number from, Number to, Number size, int64_t cells) {
  const Number count = number_of(-cells);
  ExactSum sum;
  sum.add(to.high);
  sum.add(-from.high);
  sum.add(to.low);
  sum.add(-from.low);
  sum.add_product(count.high, size.high);
  sum.add_product(count.high, size.low);
  sum.add_product(count.low, size.high);
  sum.add_product(count.low, size.low);
  return sum.rounded();
}

OPWHEEL_PORTABLE inline double offset_between(Number from, Number to) {
  return (to.high - from.high) + (to.low - from.low);
}

// As cell_of, with no rounding.
OPWHEEL_PORTABLE inline bool exact_cell_of(Number at, Number start, Number size, int64_t& cell) {
  cell = 0;
  if (isinf(size.high)) return true;
  const double offset = offset_between(start, at);
  const double sign = offset < 0 ? -1 : 1, scale = fabs(offset) > 0x1p1000 ? 0.25 : 1;
  at = at.times(sign * scale);
  start = start.times(sign * scale);
  size = size.times(scale);
  const double cells = offset_between(start, at) / (size.high + size.low);
  if (!(cells < 0x1p62)) return false;
  cell = static_cast<int64_t>(cells * (1 - 0x1p-50));
  if (cell != static_cast<int64_t>(cells * (1 + 0x1p-50))) {
    // A second estimate, which is also low, leaves at most two steps.
    cell += static_cast<int64_t>(left_over(start, at, size, cell) / size.high * (1 - 0x1p-30));
    while (left_over(start, at, size, cell + 1) >= 0) ++cell;
  }
  if (offset < 0) cell = -cell;
  return true;
}

// As cell_of, with upstream's rounding. Gives false unless that moves a point by under a hundredth
// of a voxel, and takes no digit from an integer.
OPWHEEL_PORTABLE inline bool rounded_cell_of(Number at, Number start, Number size,
                                             Rounding rounding, int64_t& cell) {
  const double offset = offset_between(start, at);
  // A double that is rounded to float equals the result in float.
  const double rounded = rounding.difference ? static_cast<float>(offset) : offset;
  double cells = rounded / size.high;
  if (rounding.quotient) cells = static_cast<float>(cells);
  const bool is_single = rounding.difference || rounding.quotient;
  const bool loses_digits = rounding.is_of_integer &&
                            (rounded != offset || fabs(offset) >= (is_single ? 0x1p24 : 0x1p53));
  if (loses_digits || !(fabs(cells) < (is_single ? 0x1p16 : 0x1p45))) return false;
  cell = static_cast<int64_t>(cells);
  return true;
}

// Rounds towards 0, and gives false on overflow.
OPWHEEL_PORTABLE inline bool cell_of(Number at, Number start, Number size, Rounding rounding,
                                     int64_t& cell) {
  return rounded_cell_of(at, start, size, rounding, cell) || exact_cell_of(at, start, size, cell);
}

}  // namespace opwheel::kernels

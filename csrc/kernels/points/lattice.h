// The lattice of a periodic structure, and the images that it makes of an atom.
#pragma once

#include <math.h>

#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// Of a coordinate, so that no product of three overflows.
constexpr double kLargestLength = 1e100;

// A vector, or a shift: whole numbers below 2^53.
struct Triple {
  double at[3];

  OPWHEEL_PORTABLE double& operator[](int axis) { return at[axis]; }
  OPWHEEL_PORTABLE double operator[](int axis) const { return at[axis]; }
};

OPWHEEL_PORTABLE inline Triple operator-(const Triple& a, const Triple& b) {
  return {{a[0] - b[0], a[1] - b[1], a[2] - b[2]}};
}

OPWHEEL_PORTABLE inline Triple operator*(double factor, const Triple& a) {
  return {{factor * a[0], factor * a[1], factor * a[2]}};
}

OPWHEEL_PORTABLE inline double dot(const Triple& a, const Triple& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

OPWHEEL_PORTABLE inline Triple absolute(const Triple& a) {
  return {{fabs(a[0]), fabs(a[1]), fabs(a[2])}};
}

OPWHEEL_PORTABLE inline double largest_of(const Triple& a) {
  const double x = fabs(a[0]), y = fabs(a[1]), z = fabs(a[2]), of_two = x > y ? x : y;
  return of_two > z ? of_two : z;
}

struct Rows {
  Triple at[3];

  OPWHEEL_PORTABLE Triple& operator[](int row) { return at[row]; }
  OPWHEEL_PORTABLE const Triple& operator[](int row) const { return at[row]; }
};

// weights @ rows
OPWHEEL_PORTABLE inline Triple combined(const Triple& weights, const Rows& rows) {
  Triple sum;
  for (int c = 0; c < 3; ++c) sum[c] = dot(weights, {{rows[0][c], rows[1][c], rows[2][c]}});
  return sum;
}

// to - from + shift @ cell, with twice float64's digits until the end, so that the terms may
// cancel. Swapping the ends and negating the shift negates it exactly.
OPWHEEL_PORTABLE inline Triple displacement(const Triple& from, const Triple& to,
                                            const Triple& shift, const Rows& cell) {
  Triple result;
  for (int c = 0; c < 3; ++c) {
    double sum = to[c], lost = 0;
    const auto add = [&](double term) {
      const double next = sum + term, taken = next - sum;
      lost += (sum - (next - taken)) + (term - taken);
      sum = next;
    };
    add(-from[c]);
    for (int row = 0; row < 3; ++row) {
      const double product = shift[row] * cell[row][c];
      add(product);
      // The usual shifts do not round, and without the instruction fma is slow.
      if (fabs(shift[row]) > 2) lost += fma(shift[row], cell[row][c], -product);
    }
    result[c] = sum + lost;
  }
  return result;
}

// Images are laid out along a basis of short vectors, since a skewed one would span far more cells
// than a ball meets. In each matrix, the row of an axis that is not periodic is 0.
struct Lattice {
  Rows cell;
  Rows steps;  // the basis is steps @ cell
  Rows duals;  // dot(x, duals[k]) is the coordinate of x along vector k of the basis
  Triple dual_lengths;
  bool is_reduced;

  OPWHEEL_PORTABLE Triple fractions_of(const Triple& x) const {
    return {{dot(x, duals[0]), dot(x, duals[1]), dot(x, duals[2])}};
  }
};

// Gives false if the periodic vectors are dependent, or a relative change of `precision` in their
// values could make them so.
bool make_lattice(const Rows& cell, const bool* is_periodic, double precision, Lattice& lattice);

// A lower bound on the pairs within r among `count` atoms, at least one.
double fewest_pairs(const Lattice& lattice, const Triple* atoms, int64_t count, double r);

// The images of one atom that may lie within r of the cell, which is centred on the origin: a box
// of steps along the basis, around the image that is in the cell.
struct ImageBox {
  Triple home;  // that image's shift
  Triple low, high;

  OPWHEEL_PORTABLE double count() const {
    return (high[0] - low[0] + 1) * (high[1] - low[1] + 1) * (high[2] - low[2] + 1);
  }
};

// Gives false if the atom is too far out for float64 to tell its cell or hold its shifts.
OPWHEEL_PORTABLE inline bool find_images(const Lattice& lattice, const Triple& atom, double r,
                                         ImageBox& box) {
  if (largest_of(atom) > kLargestLength) return false;
  const Rows step_sizes{
      {absolute(lattice.steps[0]), absolute(lattice.steps[1]), absolute(lattice.steps[2])}};
  const auto fits = [&](const Triple& steps) {
    return largest_of(box.home) + largest_of(combined(absolute(steps), step_sizes)) < 0x1p51;
  };
  box.home = {};
  Triple wrapped = atom, fractions = lattice.fractions_of(atom);
  // The fractions of a far atom are rough, so one move may not be enough.
  for (int moves = 0; largest_of(fractions) > 0.5 + 0x1p-9; ++moves) {
    const Triple steps{{rint(fractions[0]), rint(fractions[1]), rint(fractions[2])}};
    if (moves == 4 || !fits(steps)) return false;
    box.home = box.home - combined(steps, lattice.steps);
    wrapped = displacement({}, atom, box.home, lattice.cell);
    fractions = lattice.fractions_of(wrapped);
  }
  for (int k = 0; k < 3; ++k) {
    if (dot(absolute(wrapped), absolute(lattice.duals[k])) > 0x1p40) return false;
    // The margins are well above all that the checks let rounding do to a fraction.
    const double reach = 0.5 + 0x1p-6 + r * lattice.dual_lengths[k] * (1 + 0x1p-20);
    if (reach > 0x1p51) return false;
    box.low[k] = -static_cast<double>(static_cast<int64_t>(reach + fractions[k]));
    box.high[k] = static_cast<double>(static_cast<int64_t>(reach - fractions[k]));
  }
  return fits(box.high - box.low);
}

}  // namespace opwheel::kernels

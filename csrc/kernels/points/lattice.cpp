#include "kernels/points/lattice.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace opwheel::kernels {
namespace {

// Up to this, the box around a ball has at most so many times the cells that a cube's has.
constexpr double kMostSkew = 4;
// Of a step, and of any quotient of lengths that multiplies a rounding error.
constexpr double kLargestRatio = 0x1p40;

double length_of(const Triple& a) { return std::sqrt(dot(a, a)); }

// The part of `a` at a right angle to `b`, which may be 0.
Triple away_from(const Triple& a, const Triple& b) {
  const double square = dot(b, b);
  return square == 0 ? a : a - dot(a, b) / square * b;
}

// The axes that are periodic.
struct Axes {
  int at[3];
  int count = 0;

  const int* begin() const { return at; }
  const int* end() const { return at + count; }
};

// Gives the skew, which is 1 for right angles, and infinite or NaN for dependent vectors.
double find_duals(const Rows& basis, const Axes& axes, Rows& duals) {
  double skew = 1;
  for (const int k : axes) {
    const Triple& first = basis[(k + 1) % 3];
    const Triple height =
        away_from(away_from(basis[k], first), away_from(basis[(k + 2) % 3], first));
    if (!(length_of(height) >= 1 / kLargestLength)) return HUGE_VAL;
    duals[k] = 1 / dot(height, height) * height;
    skew *= length_of(basis[k]) / length_of(height);
  }
  return skew;
}

// The reduction of Lenstra, Lenstra and Lovasz. Each vector is made anew from the cell, so that
// errors do not add up.
bool reduce(const Rows& cell, const Axes& axes, Rows& steps, Rows& basis) {
  // Each swap takes a share off the volumes, so only rounding could use these up.
  constexpr int kMostRounds = 2000;
  for (int k = 1, round = 0; k < axes.count; ++round) {
    if (round == kMostRounds) return false;
    const int own = axes.at[k], before = axes.at[k - 1];
    const Triple& first = basis[axes.at[0]];
    const Triple heights[2] = {first, away_from(basis[axes.at[1]], first)};
    for (int m = k - 1; m >= 0; --m) {
      const double times = std::rint(dot(basis[own], heights[m]) / dot(heights[m], heights[m]));
      if (!std::isfinite(times)) return false;
      steps[own] = steps[own] - times * steps[axes.at[m]];
      if (largest_of(steps[own]) > kLargestRatio) return false;
      basis[own] = displacement({}, {}, steps[own], cell);
    }
    const Triple rest = k == 1 ? basis[own] : away_from(basis[own], first);
    if (dot(rest, rest) >= 0.9 * dot(heights[k - 1], heights[k - 1])) {
      ++k;
    } else {
      std::swap(steps[own], steps[before]);
      std::swap(basis[own], basis[before]);
      k = std::max(k - 1, 1);
    }
  }
  return true;
}

// The relative change in the cell's volume, for each relative change in its values.
double sensitivity_of(const Lattice& lattice, const Axes& axes) {
  const Rows& steps = lattice.steps;
  double sum = 0;
  for (const int k : axes) {
    const Triple dual = combined({{steps[0][k], steps[1][k], steps[2][k]}}, lattice.duals);
    sum += dot(absolute(lattice.cell[k]), absolute(dual));
  }
  return sum;
}

bool are_accurate(const Rows& duals, const Rows& basis, const Axes& axes) {
  for (const int k : axes) {
    for (const int m : axes) {
      if (dot(absolute(basis[m]), absolute(duals[k])) > kLargestRatio) return false;
      if (std::abs(dot(basis[m], duals[k]) - (m == k)) > 0x1p-10) return false;
    }
  }
  return true;
}

double ball_volume(int dims, double radius) {
  constexpr double kOfUnitBall[] = {1, 2, 3.14, 4.18};  // rounded down
  return radius > 0 ? kOfUnitBall[dims] * std::pow(radius, dims) : 0;
}

// The most atoms that lie within `distance` of one of a few, at a right angle to `heights`.
double most_in_layer(const Rows& heights, const Triple* atoms, int64_t count, double distance) {
  int64_t most = 0;
  for (const int64_t middle : {int64_t{0}, count / 2, count - 1}) {
    const int64_t within = std::count_if(atoms, atoms + count, [&](const Triple& atom) {
      return length_of(away_from(away_from(atom - atoms[middle], heights[0]), heights[1])) <=
             distance;
    });
    most = std::max(most, within);
  }
  return static_cast<double>(most);
}

}  // namespace

bool make_lattice(const Rows& cell, const bool* is_periodic, double precision, Lattice& lattice) {
  lattice = {};
  Axes axes;
  for (int k = 0; k < 3; ++k) {
    if (!is_periodic[k]) continue;
    axes.at[axes.count++] = k;
    lattice.cell[k] = cell[k];
    lattice.steps[k][k] = 1;
  }
  Rows basis = lattice.cell;
  if (!(find_duals(basis, axes, lattice.duals) <= kMostSkew)) {
    lattice.is_reduced = true;
    if (!reduce(lattice.cell, axes, lattice.steps, basis)) return false;
    if (!(find_duals(basis, axes, lattice.duals) <= kMostSkew * kMostSkew)) return false;
  }
  for (const int k : axes) lattice.dual_lengths[k] = length_of(lattice.duals[k]);
  return sensitivity_of(lattice, axes) * precision < 1 && are_accurate(lattice.duals, basis, axes);
}

double fewest_pairs(const Lattice& lattice, const Triple* atoms, int64_t count, double r) {
  Rows basis, heights{};
  for (int k = 0; k < 3; ++k) basis[k] = displacement({}, {}, lattice.steps[k], lattice.cell);
  for (const int k : {0, 1, 0}) {
    if (dot(basis[k], basis[k]) > dot(basis[k + 1], basis[k + 1]))
      std::swap(basis[k], basis[k + 1]);
  }
  const double n = static_cast<double>(count);
  // The shortest vector gives a bound, as do the shortest two, and all three. These are the volume
  // of their cell and the most that a point in it is from its middle, in units of r.
  double volume = 1, half_diagonal = 0, most = n;
  int dims = 0;
  for (const Triple& vector : basis.at) {
    if (largest_of(vector) == 0) continue;
    heights[dims] = away_from(away_from(vector, heights[0]), heights[1]);
    volume *= length_of(heights[dims++]) / r;
    half_diagonal += length_of(vector) / r / 2;
    const auto images_within = [&](double radius) {
      const double ball = ball_volume(dims, radius);
      return ball > 0 ? ball / volume : 0;
    };
    // Atoms that are at most r / 2 apart across those vectors have 0.86 r left along them.
    const double layer = dims == 3 ? n : most_in_layer(heights, atoms, count, r / 4);
    const double radius = dims == 3 ? 1 : 0.86;
    // The cells around the images within a radius cover a ball that is a half diagonal smaller. And
    // all images in a ball of half the radius are neighbours, however the atoms lie.
    const double of_layer = images_within(std::max(radius - half_diagonal, radius / 2));
    most = std::max({most, layer * layer * of_layer, n * images_within(1 - half_diagonal)});
  }
  return most - n;
}

}  // namespace opwheel::kernels

// Squared distances that no float can hold. See Note [Extreme points].
//
// A metric has a Coordinate and a Distance, which both order by `<`, and Distance{} is 0.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <vector>

#include "kernels/common/high_product.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {

// Rounds as float64 does, but scales a sum that would leave its range.
struct ScaledMetric {
  using Coordinate = double;

  struct Distance {
    enum Band { kTiny, kPlain, kHuge } band = kTiny;
    double sum = 0;

    bool operator<(const Distance& other) const {
      return std::tie(band, sum) < std::tie(other.band, other.sum);
    }
  };

  Coordinate coordinate(const Clouds& clouds, int64_t at) const {
    return static_cast<const double*>(clouds.points)[at];
  }

  // `to(dim)` is a coordinate of the other point.
  template <class To>
  static Distance distance(const Coordinate* from, int64_t dims, const To& to) {
    const auto sum = [&](double before, double after) {
      double squares = 0;
      for (int64_t dim = 0; dim < dims; ++dim) {
        const double gap = (from[dim] * before - to(dim) * before) * after;
        squares += gap * gap;
      }
      return squares;
    };
    const double plain = sum(1, 1);
    if (plain < 0x1p-900) return {Distance::kTiny, sum(1, 0x1p600)};
    if (plain > 0x1p900) return {Distance::kHuge, sum(0x1p-600, 1)};
    return {Distance::kPlain, plain};
  }

  // Just the distances below this are within the radius.
  Distance bound(double radius) const {
    return distance(&radius, 1, [](int64_t) { return 0.0; });
  }
};

// A magnitude as digits * 2^exponent. The digits are odd, or both are 0.
struct Binary {
  explicit Binary(double value) {
    digits = static_cast<uint64_t>(std::frexp(std::fabs(value), &exponent) * 0x1p53);
    const int zeros = digits ? __builtin_ctzll(digits) : 53;
    digits >>= zeros;
    exponent += zeros - 53;
  }

  uint64_t digits;
  int exponent;
};

// Does not round. A coordinate counts steps of 2^unit in W words, from the middle of their range.
template <size_t W>
struct ExactMetric {
  // The highest word comes first.
  using Coordinate = std::array<uint64_t, W>;
  using Distance = std::array<uint64_t, 2 * W + 1>;

  Coordinate coordinate(const Clouds& clouds, int64_t at) const {
    Coordinate magnitude{}, middle{uint64_t{1} << 63};
    bool is_negative;
    if (clouds.dtype == DType::Int64) {
      const int64_t value = static_cast<const int64_t*>(clouds.points)[at];
      is_negative = value < 0;
      add_shifted(magnitude, is_negative ? 0 - static_cast<uint64_t>(value) : value, -unit);
    } else {
      const double value = static_cast<const double*>(clouds.points)[at];
      const Binary binary(value);
      is_negative = value < 0;
      add_shifted(magnitude, binary.digits, binary.exponent - unit);
    }
    if (is_negative) return difference(middle, magnitude);
    magnitude[0] |= middle[0];
    return magnitude;
  }

  template <class To>
  static Distance distance(const Coordinate* from, int64_t dims, const To& to) {
    Distance sum{};
    for (int64_t dim = 0; dim < dims; ++dim) {
      const Coordinate &a = from[dim], &b = to(dim);
      const Coordinate gap = a < b ? difference(b, a) : difference(a, b);
      for (size_t i = 0; i < W; ++i) {
        const uint64_t word = gap[W - 1 - i];
        for (size_t j = 0; j < W && word != 0; ++j) {
          add(sum, word * gap[W - 1 - j], i + j);
          add(sum, high_product(word, gap[W - 1 - j]), i + j + 1);
        }
      }
    }
    return sum;
  }

  // The square, rounded up to a whole step.
  Distance bound(double radius) const {
    Distance square{}, beyond_all{UINT64_MAX};
    if (std::isinf(radius)) return beyond_all;
    const Binary binary(radius);
    const uint64_t words[] = {binary.digits * binary.digits,
                              high_product(binary.digits, binary.digits)};
    bool has_fraction = false;
    for (int bit = 0; bit < 128; ++bit) {
      if (!(words[bit / 64] >> bit % 64 & 1)) continue;
      const int place = bit + 2 * (binary.exponent - unit);
      if (place >= 64 * static_cast<int>(square.size()) - 1) return beyond_all;
      if (place >= 0) add_shifted(square, 1, place);
      has_fraction |= place < 0;
    }
    add(square, has_fraction, 0);
    return square;
  }

  int unit;  // at most 0

 private:
  // `place` counts words from the lowest.
  template <size_t N>
  static void add(std::array<uint64_t, N>& sum, uint64_t value, size_t place) {
    for (; place < N && value != 0; ++place) {
      sum[N - 1 - place] += value;
      value = sum[N - 1 - place] < value;
    }
  }

  template <size_t N>
  static void add_shifted(std::array<uint64_t, N>& sum, uint64_t value, int bits) {
    add(sum, value << bits % 64, bits / 64);
    if (bits % 64 != 0) add(sum, value >> (64 - bits % 64), bits / 64 + 1);
  }

  static Coordinate difference(Coordinate high, const Coordinate& low) {
    bool borrows = false;
    for (size_t i = W; i-- > 0;) {
      const bool next = high[i] < low[i] || (borrows && high[i] == low[i]);
      high[i] = high[i] - low[i] - borrows;
      borrows = next;
    }
    return high;
  }
};

// Of all rows up to the end of the last cloud.
template <class Metric>
std::vector<typename Metric::Coordinate> coordinates_of(const Metric& metric,
                                                        const Clouds& clouds) {
  std::vector<typename Metric::Coordinate> all(clouds.ptr[clouds.count] * clouds.dims);
  for (size_t at = 0; at < all.size(); ++at) all[at] = metric.coordinate(clouds, at);
  return all;
}

// Calls `body` with the metric for two batches, which is exact if either holds integers.
template <class Body>
void visit_metric(const Clouds& a, const Clouds& b, const Body& body) {
  if (a.dtype != DType::Int64 && b.dtype != DType::Int64) return body(ScaledMetric{});
  int unit = 0, top = 63;
  const Clouds& other = a.dtype == DType::Int64 ? b : a;
  const int64_t floats = other.dtype == DType::Int64 ? 0 : other.ptr[other.count] * other.dims;
  for (int64_t at = 0; at < floats; ++at) {
    const Binary binary(static_cast<const double*>(other.points)[at]);
    if (binary.digits == 0) continue;
    unit = std::min(unit, binary.exponent);
    top = std::max(top, binary.exponent + 64 - __builtin_clzll(binary.digits));
  }
  if (top - unit < 64) return body(ExactMetric<1>{unit});
  if (top - unit < 3 * 64) return body(ExactMetric<3>{unit});
  // From 2^-1074 to 2^1024, and a sign.
  body(ExactMetric<33>{unit});
}

}  // namespace opwheel::kernels

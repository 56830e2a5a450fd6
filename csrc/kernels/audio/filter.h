// Linear filters along the rows of a waveform.
//
// All arithmetic is float64, sample after sample. Near a pole, rounding errors grow with the
// filter's gain, and float32 would keep few digits or none.
#pragma once

#include <cstdint>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// [filters, count]. Row r of the waveform has filter r % filters. Without values, it is [[1]].
struct Coefficients {
  const double* values;
  int64_t filters, count;

  OPWHEEL_PORTABLE double at(int64_t row, int64_t k) const {
    return values ? values[row % filters * count + k] : 1;
  }
};

// a[0] y[t] + a[1] y[t - 1] + ... = b[0] x[t] + b[1] x[t - 1] + ...
struct Filtering {
  DType dtype;
  int64_t rows, length;
  Coefficients a, b;
  bool reverse;  // time runs from the end of a row
  const void* waveform;
  // Null but for torchaudio's loop, where `a` is flipped and its lead counts as 1. It is laid out
  // as the result: each row has a.count - 1 earlier outputs, and then values that are subtracted
  // from the input, times the lead.
  const void* padded;

  OPWHEEL_PORTABLE int64_t earlier() const { return padded ? a.count - 1 : 0; }
  OPWHEEL_PORTABLE int64_t out_length() const { return earlier() + length; }
  OPWHEEL_PORTABLE int64_t place_of(int64_t t) const { return reverse ? length - 1 - t : t; }

  // The longest lags that reach a sample.
  OPWHEEL_PORTABLE int64_t input_reach() const { return (b.count < length ? b.count : length) - 1; }
  OPWHEEL_PORTABLE int64_t output_reach() const {
    return (padded || a.count < length ? a.count : length) - 1;
  }

  OPWHEEL_PORTABLE double input_weight(int64_t row, int64_t lag) const {
    return padded ? 1 : b.at(row, lag) / a.at(row, 0);
  }
  OPWHEEL_PORTABLE double output_weight(int64_t row, int64_t lag) const {
    if (lag > output_reach()) return 0;
    return padded ? a.at(row, a.count - 1 - lag) : a.at(row, lag) / a.at(row, 0);
  }

  template <class T>
  OPWHEEL_PORTABLE double input(int64_t row, int64_t t) const {
    const double sample = static_cast<const T*>(waveform)[row * length + place_of(t)];
    return padded ? sample - a.at(row, a.count - 1) * before<T>(row, t) : sample;
  }
  // What stands in the result's place beforehand. `t` may be negative.
  template <class T>
  OPWHEEL_PORTABLE double before(int64_t row, int64_t t) const {
    if (!padded || t < -earlier()) return 0;
    return static_cast<const T*>(padded)[row * out_length() + earlier() + t];
  }
};

// Feedback goes by chunks of samples, and keeps lags of up to a chunk in registers.
constexpr int kChunk = 8;

// How many outputs must stand before the first, and how many weights after that of lag 0.
OPWHEEL_PORTABLE inline int64_t history_of(const Filtering& problem) {
  return problem.output_reach() > kChunk ? problem.output_reach() : kChunk;
}

template <int kNear>
OPWHEEL_PORTABLE inline void feed_back_within(const double* weights, int64_t order, int64_t count,
                                              double* y) {
  double near_weights[kNear], recent[kNear + kChunk];
  for (int k = 0; k < kNear; ++k) {
    near_weights[k] = weights[kNear - k];
    recent[k] = y[k - kNear];
  }
  double* const chunk = recent + kNear;
  for (int64_t t = 0; t < count; t += kChunk) {
    for (int i = 0; i < kChunk; ++i) chunk[i] = y[t + i];
    for (int64_t lag = order; kNear == kChunk && lag > kChunk; --lag) {
      for (int i = 0; i < kChunk; ++i) chunk[i] -= weights[lag] * y[t + i - lag];
    }
    // The newest output comes last, so that little waits for it.
    for (int i = 0; i < kChunk; ++i) {
      for (int k = 0; k < kNear; ++k) chunk[i] -= near_weights[k] * recent[i + k];
    }
    for (int i = 0; i < kChunk; ++i) y[t + i] = chunk[i];
    for (int k = 0; k < kNear; ++k) recent[k] = recent[kChunk + k];
  }
}

// The longest lag that has a weight. A filter without feedback is often written with zeros.
OPWHEEL_PORTABLE inline int64_t order_of(const double* weights, int64_t reach) {
  while (reach > 0 && weights[reach] == 0) --reach;
  return reach;
}

// y[t] -= weights[1] y[t - 1] + weights[2] y[t - 2] + ..., for whole chunks.
OPWHEEL_PORTABLE inline void feed_back(const double* weights, int64_t order, int64_t count,
                                       double* y) {
  if (order > 4) return feed_back_within<kChunk>(weights, order, count, y);
  if (order > 2) return feed_back_within<4>(weights, order, count, y);
  if (order > 1) return feed_back_within<2>(weights, order, count, y);
  if (order > 0) return feed_back_within<1>(weights, order, count, y);
}

// In silence a filter's state would sink into subnormal numbers and stay there, on which some CPUs
// are a hundred times slower. No float32 result feels what is below this.
constexpr double kSilent = 1e-200;

// Whether no filter starts with 0.
bool have_leads(const Coefficients& filters);

// The dtype is float32 or float64, and there is at least one row and one sample.
void filter(const Filtering& problem, void* out);

// out[row, lag] is the sum of later[row, t] * earlier[row, t - lag].
struct LaggedProducts {
  int64_t rows, length, lags;
  const double *later, *earlier;
};
void lagged_products(const LaggedProducts& problem, double* out);

}  // namespace opwheel::kernels

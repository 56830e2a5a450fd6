#include "kernels/audio/filter.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

constexpr int64_t kSamplesInCache = 1024;

// y[t] = weights[0] x[t] + weights[1] x[t - 1] + ..., for whole chunks.
void convolve(const std::vector<double>& weights, const double* x, int64_t count, double* y) {
  for (int64_t t = 0; t < count; t += kChunk) {
    double sums[kChunk] = {};
    for (int64_t lag = weights.size(); lag-- > 0;) {
      for (int i = 0; i < kChunk; ++i) sums[i] += weights[lag] * x[t + i - lag];
    }
    std::copy_n(sums, kChunk, y + t);
  }
}

template <class T>
void filter_rows(const Filtering problem, int64_t first_row, int64_t last_row, T* result) {
  const int64_t reach = problem.input_reach(), history = history_of(problem);
  const int64_t block = std::min(kSamplesInCache, problem.length + kChunk) / kChunk * kChunk;
  std::vector<double> input_weights(reach + 1), output_weights(history + 1);
  std::vector<double> inputs(reach + block), outputs(history + block);
  double *const x = inputs.data() + reach, *const y = outputs.data() + history;

  for (int64_t row = first_row; row < last_row; ++row) {
    for (int64_t lag = 0; lag <= reach; ++lag) input_weights[lag] = problem.input_weight(row, lag);
    for (int64_t lag = 1; lag <= history; ++lag) {
      output_weights[lag] = problem.output_weight(row, lag);
      y[-lag] = problem.before<T>(row, -lag);
    }
    const int64_t order = order_of(output_weights.data(), history);
    std::fill(inputs.begin(), inputs.end(), 0.0);
    T* const out = result + row * problem.out_length() + problem.earlier();
    for (int64_t t = -problem.earlier(); t < 0; ++t) out[t] = static_cast<T>(y[t]);

    for (int64_t start = 0; start < problem.length; start += block) {
      const int64_t count = std::min(block, problem.length - start);
      for (int64_t t = 0; t < count; ++t) x[t] = problem.input<T>(row, start + t);
      convolve(input_weights, x, count, y);
      feed_back(output_weights.data(), order, count, y);
      for (int64_t t = 0; t < count; ++t) out[problem.place_of(start + t)] = static_cast<T>(y[t]);

      std::copy_n(inputs.data() + block, reach, inputs.data());
      for (int64_t t = -history; t < 0; ++t) {
        const bool is_silent = std::is_same_v<T, float> && std::abs(y[block + t]) < kSilent;
        y[t] = is_silent ? 0 : y[block + t];
      }
    }
  }
}

double dot(const double* left, const double* right, int64_t count) {
  double sums[kChunk] = {}, total = 0;
  int64_t t = 0;
  for (; t + kChunk <= count; t += kChunk) {
    for (int i = 0; i < kChunk; ++i) sums[i] += left[t + i] * right[t + i];
  }
  for (; t < count; ++t) total += left[t] * right[t];
  for (const double sum : sums) total += sum;
  return total;
}

}  // namespace

bool have_leads(const Coefficients& filters) {
  for (int64_t i = 0; i < filters.filters; ++i) {
    if (filters.at(i, 0) == 0) return false;
  }
  return true;
}

void filter(const Filtering& problem, void* out) {
  const int64_t cost = problem.length * (problem.input_reach() + problem.output_reach() + 2);
  parallel_for(problem.rows, cost, [&](int64_t first, int64_t last) {
    visit_wide_floating(problem.dtype, [&](auto element) {
      filter_rows(problem, first, last, static_cast<decltype(element)*>(out));
    });
  });
}

void lagged_products(const LaggedProducts& problem, double* out) {
  parallel_for(problem.rows * problem.lags, problem.length, [&](int64_t first, int64_t last) {
    for (int64_t item = first; item < last; ++item) {
      const int64_t start = item / problem.lags * problem.length;
      const int64_t lag = std::min(item % problem.lags, problem.length);
      out[item] = dot(problem.later + start + lag, problem.earlier + start, problem.length - lag);
    }
  });
}

}  // namespace opwheel::kernels

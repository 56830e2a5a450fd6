#include "kernels/audio/filter.h"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/entry.cuh"
#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {
namespace {

// The rows in float64, each with its history before it and filled up to whole chunks.
struct Work {
  int64_t history, pitch, weights_per_row;
  double *samples, *weights;

  __device__ double* y(int64_t row) const { return samples + row * pitch + history; }
  // The input's follow.
  __device__ double* output_weights(int64_t row) const { return weights + row * weights_per_row; }
};

__global__ void find_missing_lead(Coefficients filters, int* failed) {
  for (const int64_t i : each_thread(filters.filters)) {
    if (filters.at(i, 0) == 0) *failed = 1;
  }
}

__global__ void find_weights(Filtering problem, Work work) {
  for (const int64_t item : each_thread(problem.rows * work.weights_per_row)) {
    const int64_t row = item / work.weights_per_row, k = item % work.weights_per_row;
    work.weights[item] = k <= work.history ? problem.output_weight(row, k)
                                           : problem.input_weight(row, k - work.history - 1);
  }
}

template <class T>
__global__ void convolve(Filtering problem, Work work) {
  for (const int64_t item : each_thread(problem.rows * work.pitch)) {
    const int64_t row = item / work.pitch, t = item % work.pitch - work.history;
    const double* const weights = work.output_weights(row) + work.history + 1;
    double sum = t < 0 ? problem.before<T>(row, t) : 0;
    const int64_t reach = t < problem.input_reach() ? t : problem.input_reach();
    for (int64_t lag = reach; lag >= 0 && t < problem.length; --lag) {
      sum += weights[lag] * problem.input<T>(row, t - lag);
    }
    work.samples[item] = sum;
  }
}

__global__ void feed_rows_back(Filtering problem, Work work) {
  for (const int64_t row : each_thread(problem.rows)) {
    const double* const weights = work.output_weights(row);
    feed_back(weights, order_of(weights, work.history), problem.length, work.y(row));
  }
}

template <class T>
__global__ void deliver(Filtering problem, Work work, T* out) {
  for (const int64_t item : each_thread(problem.rows * problem.out_length())) {
    const int64_t t = item % problem.out_length() - problem.earlier();
    out[item] = static_cast<T>(work.y(item / problem.out_length())[problem.place_of(t)]);
  }
}

// For sum_per_item.
struct LagSums {
  __device__ double share(int64_t item, int first, int step) const {
    const int64_t start = item / problem.lags * problem.length, lag = item % problem.lags;
    double sum = 0;
    for (int64_t t = lag + first; t < problem.length; t += step) {
      sum += problem.later[start + t] * problem.earlier[start + t - lag];
    }
    return sum;
  }

  __device__ void store(int64_t item, double sum) const { out[item] = sum; }

  LaggedProducts problem;
  double* out;
};

}  // namespace

bool have_leads(const Coefficients& filters) {
  if (filters.filters == 0) return true;
  const Check check;
  launch_threads(find_missing_lead, filters.filters, filters, check.failed());
  return check.passed();
}
OPWHEEL_CUDA_TWIN(have_leads);

void filter(const Filtering& problem, void* out) {
  const int64_t history = history_of(problem), rows = problem.rows;
  const int64_t pitch = history + divide_up(problem.length, kChunk) * kChunk;
  const int64_t weights_per_row = history + problem.input_reach() + 2;
  const Scratch<double> samples(rows, pitch), weights(rows, weights_per_row);
  const Work work{history, pitch, weights_per_row, samples.get(), weights.get()};
  launch_threads(find_weights, rows * weights_per_row, problem, work);
  visit_wide_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    launch_threads(convolve<T>, rows * pitch, problem, work);
    // Small blocks spread a few rows over the device.
    launch_blocks(feed_rows_back, divide_up(rows, kWarp), kWarp, problem, work);
    launch_threads(deliver<T>, rows * problem.out_length(), problem, work, out);
  });
}
OPWHEEL_CUDA_TWIN(filter);

void lagged_products(const LaggedProducts& problem, double* out) {
  sum_per_item(LagSums{problem, out}, problem.rows * problem.lags, problem.length);
}
OPWHEEL_CUDA_TWIN(lagged_products);

}  // namespace opwheel::kernels::cuda

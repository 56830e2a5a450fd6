#include <algorithm>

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

// One lane does the arithmetic of a row, in shared memory. The others fetch the next stretch of it
// meanwhile, so that it never waits for the device's memory. The history is one chunk.
__global__ void __launch_bounds__(kWarp, 1) feed_few_rows_back(Filtering problem, Work work) {
  constexpr int kPerLane = 16, kStretch = kPerLane * kWarp;
  __shared__ double samples[kChunk + kStretch];
  const int64_t length = work.pitch - kChunk;
  for (const int64_t row : each_block(problem.rows)) {
    const double* const weights = work.output_weights(row);
    const int64_t order = order_of(weights, kChunk);
    double* const y = work.y(row);
    double next[kPerLane], earlier = lane() < kChunk ? y[lane() - kChunk] : 0;
    const auto fetch = [&](int64_t first) {
      OPWHEEL_CUDA_UNROLL
      for (int k = 0; k < kPerLane; ++k) {
        next[k] = first + k * kWarp + lane() < length ? y[first + k * kWarp + lane()] : 0;
      }
    };
    fetch(0);
    for (int64_t first = 0; first < length; first += kStretch) {
      const int count = static_cast<int>(std::min(length - first, int64_t{kStretch}));
      if (lane() < kChunk) samples[lane()] = earlier;
      OPWHEEL_CUDA_UNROLL
      for (int k = 0; k < kPerLane; ++k) samples[kChunk + k * kWarp + lane()] = next[k];
      __syncwarp();
      fetch(first + kStretch);
      if (lane() == 0) feed_back(weights, order, count, samples + kChunk);
      __syncwarp();
      for (int i = lane(); i < count; i += kWarp) y[first + i] = samples[kChunk + i];
      if (lane() < kChunk) earlier = samples[count + lane()];
      __syncwarp();
    }
  }
}

template <class T>
__global__ void deliver(Filtering problem, Work work, T* out) {
  for (const int64_t item : each_thread(problem.rows * problem.out_length())) {
    const int64_t t = item % problem.out_length() - problem.earlier();
    out[item] = static_cast<T>(work.y(item / problem.out_length())[problem.place_of(t)]);
  }
}

// A few long rows are cut into parts, so that they fill the device too.
constexpr int64_t kPartLength = 4096;

// For sum_per_item. An item is a part of a row at a lag.
struct LagSums {
  __device__ double share(int64_t item, int first, int step) const {
    const int64_t line = item / parts, start = line / problem.lags * problem.length;
    const int64_t lag = line % problem.lags, from = lag + item % parts * part_length;
    double sum = 0;
    in_batches(
        {from + first, step, std::min(from + part_length, problem.length)},
        [&](int64_t t) { return problem.later[start + t] * problem.earlier[start + t - lag]; },
        [&](int64_t, double product) { sum += product; });
    return sum;
  }

  __device__ void store(int64_t item, double sum) const { out[item] = sum; }

  LaggedProducts problem;
  int64_t parts, part_length;
  double* out;
};

struct PartSums {
  __device__ double share(int64_t item, int first, int step) const {
    double sum = 0;
    for (const int64_t part : Strided{first, step, parts}) sum += of_parts[item * parts + part];
    return sum;
  }

  __device__ void store(int64_t item, double sum) const { out[item] = sum; }

  const double* of_parts;
  int64_t parts;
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
    // About as many as a large GPU has schedulers. With more, each lane had better take a row.
    constexpr int64_t kFewRows = 512;
    if (rows <= kFewRows && history == kChunk) {
      launch_blocks(feed_few_rows_back, rows, kWarp, problem, work);
    } else {
      launch_blocks(feed_rows_back, divide_up(rows, kWarp), kWarp, problem, work);
    }
    launch_threads(deliver<T>, rows * problem.out_length(), problem, work, out);
  });
}
OPWHEEL_CUDA_TWIN(filter);

void lagged_products(const LaggedProducts& problem, double* out) {
  // The parts' sums then take no more memory than the rows.
  const int64_t part_length = std::max(kPartLength, problem.lags);
  const int64_t items = problem.rows * problem.lags, parts = divide_up(problem.length, part_length);
  const Scratch<double> of_parts(items, parts);
  sum_per_item(LagSums{problem, parts, part_length, of_parts.get()}, items * parts,
               std::min(part_length, problem.length));
  sum_per_item(PartSums{of_parts.get(), parts, out}, items, parts);
}
OPWHEEL_CUDA_TWIN(lagged_products);

}  // namespace opwheel::kernels::cuda

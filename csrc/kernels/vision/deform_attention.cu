// Neighbouring lanes take neighbouring channels of a head, which lie together in each pixel.
#include <cmath>

#include "kernels/common/careful_sum.h"
#include "kernels/common/indices.cuh"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/vision/bilinear.h"
#include "kernels/vision/deform_attention.h"
#include "kernels/vision/gradient_sums.cuh"

namespace opwheel::kernels::cuda {
namespace {

// An item is one head of a query.
struct Attention : DeformAttention {
  explicit Attention(const DeformAttention& problem)
      : DeformAttention(problem),
        items(images * queries * heads),
        samples_per_item(levels.count * points),
        value_rows(images * pixels * heads) {}

  // The row of `value` that an item reads at pixel 0.
  __device__ int64_t first_row(int64_t item) const {
    return item / (queries * heads) * pixels * heads + item % heads;
  }

  int64_t items, samples_per_item, value_rows;
};

template <class W>
struct Sample {
  __device__ Sample(const Attention& problem, int64_t first_row, int64_t number, int64_t level)
      : height(static_cast<int>(problem.levels.shapes[2 * level])),
        width(static_cast<int>(problem.levels.shapes[2 * level + 1])),
        weight(static_cast<const W*>(problem.weights)[number]) {
    const W* const location = static_cast<const W*>(problem.locations) + 2 * number;
    const int left = place(location[0], width, between.across);
    const int top = place(location[1], height, between.down);
    OPWHEEL_CUDA_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int y = top + corner / 2, x = left + corner % 2;
      const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
      const int64_t pixel = problem.levels.starts[level] + int64_t{y} * width + x;
      rows[corner] = is_inside ? first_row + pixel * problem.heads : problem.value_rows;
    }
  }

  __device__ Sample(const Attention& problem, int64_t number)
      : Sample(problem, problem.first_row(number / problem.samples_per_item), number,
               number / problem.points % problem.levels.count) {}

  // Gives the pixel before the sample. It rounds as torch's grid_sample does.
  static __device__ int place(W location, int size, W& fraction) {
    const W length = static_cast<W>(size);
    const W position = std::fma(location * 2 - 1 + 1, length / 2, W{-0.5});
    const W low = std::floor(position);
    fraction = position - low;
    return low >= -1 && low <= length ? static_cast<int>(low) : -2;
  }

  int height, width;
  W weight;
  Bilinear<W> between;
  int64_t rows[4];  // of `value`, or their count for a pixel outside the level
};

__global__ void find_misfit(Levels levels, int64_t pixels, int* failed) {
  for (const int64_t level : each_thread(levels.count)) {
    if (!level_fits(levels, level, pixels)) *failed = 1;
  }
}

// A thread takes N channels.
template <class W, class Sum, int N>
__global__ void attend(Attention problem, const W* __restrict__ value, W* __restrict__ out) {
  const int64_t packs = problem.channels / N;
  for (const int64_t i : each_thread(problem.items * packs)) {
    const int64_t item = i / packs, channel = i % packs * N, first_row = problem.first_row(item);
    Sum sums[N] = {};
    for (int64_t level = 0, number = item * problem.samples_per_item; level < problem.levels.count;
         ++level) {
      for (int64_t point = 0; point < problem.points; ++point, ++number) {
        const Sample<W> sample(problem, first_row, number, level);
        OPWHEEL_CUDA_UNROLL
        for (int corner = 0; corner < 4; ++corner) {
          Pack<W, N> pixel{};
          if (sample.rows[corner] < problem.value_rows) {
            pixel = load_pack<N>(value + sample.rows[corner] * problem.channels + channel);
          }
          const Sum share = sample.between.share(corner) * sample.weight;
          OPWHEEL_CUDA_UNROLL
          for (int n = 0; n < N; ++n) sums[n] = std::fma(Sum{pixel.at[n]}, share, sums[n]);
        }
      }
    }
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < N; ++n) out[i * N + n] = static_cast<W>(sums[n]);
  }
}

template <class Sum>
struct Dots {
  __device__ Dots operator+(Dots other) const {
    OPWHEEL_CUDA_UNROLL
    for (int corner = 0; corner < 4; ++corner) other.at[corner] += at[corner];
    return other;
  }

  Sum at[4];
};

// For sum_per_item, whose items are the samples here. `value_grad` is optional.
template <class W, class Sum>
struct SampleGrads {
  __device__ Dots<Sum> share(int64_t number, int first, int step) const {
    const Sample<W> sample(problem, number);
    const W* const grad = out_grad + number / problem.samples_per_item * problem.channels;
    Dots<Sum> dots{};
    for (int64_t channel = first; channel < problem.channels; channel += step) {
      OPWHEEL_CUDA_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        const bool is_inside = sample.rows[corner] < problem.value_rows;
        const int64_t at = sample.rows[corner] * problem.channels + channel;
        const Sum pixel = is_inside ? static_cast<const W*>(problem.value)[at] : 0;
        dots.at[corner] = std::fma(pixel, Sum{grad[channel]}, dots.at[corner]);
        if (!is_inside || !value_grad) continue;
        const W share = sample.between.share(corner) * sample.weight;
        atomic_add(value_grad + at, double{grad[channel] * share});
      }
    }
    return dots;
  }

  __device__ void store(int64_t number, Dots<Sum> dots) const {
    const Sample<W> sample(problem, number);
    const Bilinear<Sum> between{sample.between.across, sample.between.down};
    W* const location = static_cast<W*>(grads.locations) + 2 * number;
    location[0] = static_cast<W>(between.slope_across(dots.at) * sample.weight * sample.width);
    location[1] = static_cast<W>(between.slope_down(dots.at) * sample.weight * sample.height);
    static_cast<W*>(grads.weights)[number] = static_cast<W>(between.value(dots.at));
  }

  Attention problem;
  const W* out_grad;
  double* value_grad;
  AttentionGrads grads;
};

// A deterministic call sorts the samples' corners by their rows, and each row collects its own.
template <class W>
__global__ void list_corners(Attention problem, int64_t* rows, W* shares) {
  for (const int64_t number : each_thread(problem.items * problem.samples_per_item)) {
    const Sample<W> sample(problem, number);
    OPWHEEL_CUDA_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      rows[4 * number + corner] = sample.rows[corner];
      shares[4 * number + corner] = sample.between.share(corner) * sample.weight;
    }
  }
}

template <class W>
__global__ void collect_corners(Attention problem, const int64_t* __restrict__ ptr,
                                const int64_t* __restrict__ order, const W* __restrict__ shares,
                                const W* __restrict__ out_grad, W* __restrict__ value_grad) {
  for (const int64_t i : each_thread(problem.value_rows * problem.channels)) {
    const int64_t row = i / problem.channels, channel = i % problem.channels;
    double sum = 0;
    for (int64_t j = ptr[row], last = ptr[row + 1]; j < last; ++j) {
      const int64_t item = order[j] / (4 * problem.samples_per_item);
      sum += out_grad[item * problem.channels + channel] * shares[order[j]];
    }
    value_grad[i] = static_cast<W>(sum);
  }
}

template <class W>
void go_back(const Attention& problem, const W* out_grad, AttentionGrads grads) {
  const int64_t samples = problem.items * problem.samples_per_item;
  const auto visit_samples = [&](double* value_grad) {
    const auto in = [&](auto sum) {
      const SampleGrads<W, decltype(sum)> sums{problem, out_grad, value_grad, grads};
      sum_per_item(sums, samples, problem.channels);
    };
    if (problem.channels > kWarp * kTermsPerBlock) return in(double{});
    in(W{});
  };
  W* const value_grad = static_cast<W*>(grads.value);
  const int64_t value_size = problem.value_rows * problem.channels;
  if (!call().deterministic) return sum_in_double(value_grad, value_size, visit_samples);
  visit_samples(nullptr);
  const Scratch<int64_t> rows(4 * samples), order(4 * samples), ptr(problem.value_rows + 2);
  const Scratch<W> shares(4 * samples);
  launch_threads(list_corners<W>, samples, problem, rows.get(), shares.get());
  cuda::sort_by_group(rows.get(), 4 * samples, problem.value_rows + 1, ptr.get(), order.get());
  launch_threads(collect_corners<W>, value_size, problem, ptr.get(), order.get(), shares.get(),
                 out_grad, value_grad);
}

}  // namespace

bool levels_fit(const Levels& levels, int64_t pixels) {
  if (levels.count == 0) return true;
  const Check check;
  launch_threads(find_misfit, levels.count, levels, pixels, check.failed());
  return check.passed();
}
OPWHEEL_CUDA_TWIN(levels_fit);

void deform_attention(const DeformAttention& given, void* out) {
  const Attention problem(given);
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    constexpr int kPack = 16 / sizeof(W);
    const bool are_short = 4 * problem.samples_per_item <= kTermsPerBlock;
    const bool packs_fit = problem.channels % kPack == 0 && are_aligned(16, problem.value);
    const int64_t size = problem.items * problem.channels;
    if (are_short && packs_fit) {
      return launch_threads(attend<W, W, kPack>, size / kPack, problem, problem.value, out);
    }
    launch_threads(are_short ? attend<W, W, 1> : attend<W, double, 1>, size, problem, problem.value,
                   out);
  });
}
OPWHEEL_CUDA_TWIN(deform_attention);

void deform_attention_backward(const DeformAttention& problem, const void* out_grad,
                               AttentionGrads grads) {
  visit_wide_floating(problem.dtype, [&](auto element) {
    go_back(Attention(problem), static_cast<const decltype(element)*>(out_grad), grads);
  });
}
OPWHEEL_CUDA_TWIN(deform_attention_backward);

}  // namespace opwheel::kernels::cuda

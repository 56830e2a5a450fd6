// The forward passes of the four upright poolings.
#include "kernels/common/matrices.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/vision/roi_rotated.cuh"
#include "kernels/vision/roi_taps.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class T>
struct Pixel {
  T at[kBundle];
};

// A bundle of channels in the map.
template <class T>
struct Planes {
  // The channels that do not exist are 0.
  __device__ Pixel<T> at(int64_t offset) const {
    Pixel<T> pixel;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) pixel.at[n] = n < count ? first[offset + n * step] : T{};
    return pixel;
  }

  const T* first;
  int64_t step;
  int count;
};

// The means of one bin in a bundle of channels.
template <class T, class SpanOfBin>
struct Means {
  using Element = T;
  using Span = SpanOfBin;
  using W = Wide<T>;
  static constexpr bool kHasWinners = false;

  template <class AnyBin>
  __device__ void add(const Pooling&, const MapLayout& layout, const AnyBin& bin,
                      Planes<T> planes) {
    if (bin.rows.most_taps() + bin.columns.most_taps() > kMostFloatTerms) {
      return add_in<double>(layout, bin, planes);
    }
    add_in<W>(layout, bin, planes);
  }

  template <class Sum, class AnyBin>
  __device__ void add_in(const MapLayout& layout, const AnyBin& bin, Planes<T> planes) {
    Sum totals[kBundle] = {};
    bin.rows.for_each_tap([&](int row, W row_weight) {
      const int64_t line = row * layout.row_step;
      Sum line_sums[kBundle] = {};
      read_taps(
          bin.columns, [&](int column) { return planes.at(line + column * layout.column_step); },
          [&](int, W weight, const Pixel<T>& pixel) {
            OPWHEEL_CUDA_UNROLL
            for (int n = 0; n < kBundle; ++n) line_sums[n] += widen(pixel.at[n]) * weight;
          });
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < kBundle; ++n) totals[n] += line_sums[n] * row_weight;
    });
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) sums[n] += static_cast<W>(totals[n]);
  }

  __device__ Means operator+(Means other) const {
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) other.sums[n] += sums[n];
    return other;
  }

  __device__ T value(int n) const { return narrow<T>(sums[n]); }

  W sums[kBundle] = {};
};

// The same for maxima. The first of a tie wins, and NaN never does.
template <class T>
struct Maxima {
  using Element = T;
  using W = Wide<T>;
  using Span = WindowSpan<W>;
  static constexpr bool kHasWinners = true;

  __device__ Maxima() {
    constexpr W kInfinity = std::numeric_limits<W>::infinity();
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) best[n] = -kInfinity, winners[n] = -1;
  }

  template <class AnyBin>
  __device__ void add(const Pooling& problem, const MapLayout& layout, const AnyBin& bin,
                      Planes<T> planes) {
    bin.rows.for_each_tap([&](int row, W) {
      const int line = row * static_cast<int>(problem.width);
      read_taps(
          bin.columns, [&](int column) { return planes.at((line + column) * layout.column_step); },
          [&](int column, W, const Pixel<T>& pixel) {
            has_pixels = true;
            OPWHEEL_CUDA_UNROLL
            for (int n = 0; n < kBundle; ++n) {
              if (widen(pixel.at[n]) > best[n])
                best[n] = widen(pixel.at[n]), winners[n] = line + column;
            }
          });
    });
  }

  __device__ Maxima operator+(Maxima other) const {
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) {
      if (best[n] > other.best[n] || (best[n] == other.best[n] && winners[n] < other.winners[n])) {
        other.best[n] = best[n];
        other.winners[n] = winners[n];
      }
    }
    other.has_pixels |= has_pixels;
    return other;
  }

  __device__ T value(int n) const {
    // As upstream, which gives float32's lowest value for float64 too.
    constexpr W kLowest = -(sizeof(T) == 2 ? kLargestFinite<T> : kLargestFinite<float>);
    return narrow<T>(winners[n] >= 0 ? best[n] : has_pixels ? kLowest : 0);
  }

  W best[kBundle];
  int32_t winners[kBundle];
  bool has_pixels = false;
};

template <class Result, class T = typename Result::Element>
__global__ void pool_across_bins(Pooling problem, MapLayout layout, BinTasks tasks,
                                 const typename Result::Span* __restrict__ spans,
                                 const T* __restrict__ map, T* __restrict__ pooled) {
  for (const int64_t warp : each_warp(divide_up(tasks.count, kWarp))) {
    const bool is_active = warp * kWarp + lane() < tasks.count;
    const BinTask task = tasks[warp * kWarp + lane()];
    Result result;
    if (is_active) {
      Bin<typename Result::Span> bin(problem, spans, task.roi, task.bin);
      bin.rows.keep_slice(task.slice, tasks.slices);
      const int64_t image = image_of<Wide<T>>(problem, task.roi);
      result.add(
          problem, layout, bin,
          {map + layout.plane(image, task.channel, task.bin), layout.channel_step, task.channels});
    }
    result = warp_reduce(result, Plus{}, tasks.slices);
    if (!is_active || task.slice != 0) continue;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) {
      if (n >= task.channels) continue;
      const int64_t at = tasks.in_pooled(task) + n * tasks.bins;
      pooled[at] = result.value(n);
      if constexpr (Result::kHasWinners) problem.argmax[at] = result.winners[n];
    }
  }
}

// A tile's bins are consecutive among those of all rois.
constexpr int kTileBins = 16, kTileChannels = kBundle * kWarp;

OPWHEEL_PORTABLE int64_t count_tiles(const Pooling& problem) {
  return divide_up(problem.roi_count * problem.bins(), kTileBins) *
         divide_up(problem.channels, kTileChannels);
}

// For a channels-last map. A warp reads one bin with its lanes across the channels, and the block
// turns a tile of results in shared memory, to write it with its lanes across the bins.
template <class Result, class T = typename Result::Element>
__global__ void pool_across_channels(Pooling problem, MapLayout layout,
                                     const typename Result::Span* __restrict__ spans,
                                     const T* __restrict__ map, T* __restrict__ pooled) {
  __shared__ T values[kTileChannels][kTileBins + 1];
  __shared__ int32_t winners[Result::kHasWinners ? kTileChannels : 1][kTileBins + 1];
  const int64_t bins = problem.bins(), all_bins = problem.roi_count * bins;
  const int64_t across = divide_up(problem.channels, kTileChannels);
  for (const int64_t tile : each_block(count_tiles(problem))) {
    const int64_t first_bin = tile / across * kTileBins, channel = tile % across * kTileChannels;
    const int64_t channels_left = problem.channels - channel;
    for (int i = threadIdx.x / kWarp; i < kTileBins; i += kWarpsPerBlock) {
      if (first_bin + i >= all_bins) break;
      const int64_t roi = (first_bin + i) / bins, image = image_of<Wide<T>>(problem, roi);
      Result result;
      result.add(
          problem, layout,
          Bin<SharedSpan<typename Result::Span>>(problem, spans, roi, first_bin + i - roi * bins),
          {map + layout.plane(image, channel + lane(), 0), kWarp,
           bundle_size(channels_left - lane(), kWarp)});
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < kBundle; ++n) {
        values[n * kWarp + lane()][i] = result.value(n);
        if constexpr (Result::kHasWinners) winners[n * kWarp + lane()][i] = result.winners[n];
      }
    }
    __syncthreads();
    const int i = threadIdx.x % kTileBins;
    if (first_bin + i < all_bins) {
      const int64_t roi = (first_bin + i) / bins, bin = first_bin + i - roi * bins;
      for (int c = threadIdx.x / kTileBins; c < kTileChannels && c < channels_left;
           c += kBlock / kTileBins) {
        const int64_t at = (roi * problem.channels + channel + c) * bins + bin;
        pooled[at] = values[c][i];
        if constexpr (Result::kHasWinners) problem.argmax[at] = winners[c][i];
      }
    }
    __syncthreads();
  }
}

template <class W>
__global__ void find_bad_roi(Binning binning, const W* rois, int64_t count, int64_t images,
                             int* failed) {
  for (const int64_t roi : each_thread(count)) {
    if (!is_valid_roi(binning, rois + roi_fields(binning) * roi, images)) *failed = 1;
  }
}

// Fills `count` numbers with first, first + 1, ..., and starts again after `period` of them.
__global__ void fill_cycles(int32_t* numbers, int64_t count, int32_t first, int64_t period) {
  for (const int64_t i : each_thread(count)) numbers[i] = first + static_cast<int32_t>(i % period);
}

// A SharedSpan tries each pixel of a bin, of which a fixed count of samples may touch very few.
bool has_close_taps(const Pooling& problem) {
  constexpr int64_t kMostPixelsPerSample = 4 * kWarp;
  const int64_t side =
      std::max(problem.height / problem.pooled_height, problem.width / problem.pooled_width);
  return problem.sampling_ratio <= 0 || side / kMostPixelsPerSample <= problem.sampling_ratio;
}

template <class Result>
void pool_channels_last(Pooling problem, const typename Result::Span* spans, const void* map,
                        void* pooled) {
  problem.channels_last = true;
  launch_blocks(pool_across_channels<Result>, count_tiles(problem), kBlock, problem,
                MapLayout(problem, false), spans, map, pooled);
}

template <class Result, bool kPositionSensitive>
void pool(const Pooling& problem, const void* map, void* pooled) {
  const auto spans = spans_of<typename Result::Span>(problem);
  const MapLayout layout(problem, kPositionSensitive);
  const BinTasks tasks(problem, layout.channels);
  // Position-sensitive channels share no pixel with their neighbours, in either layout.
  if constexpr (!kPositionSensitive) {
    // Without slices, both kernels add in the same order.
    if (problem.channels >= kFewestTiledChannels && tasks.slices == 1 && has_close_taps(problem)) {
      if (problem.channels_last)
        return pool_channels_last<Result>(problem, spans.get(), map, pooled);
      // A map that is read all over is worth turning first.
      constexpr int64_t kMostPixelsPerBin = 8;
      using T = typename Result::Element;
      if (std::is_floating_point_v<T> &&
          problem.map_size() / kMostPixelsPerBin < problem.pooled_size()) {
        const Scratch<T> turned(problem.map_size());
        cuda::transpose_each(problem.dtype, problem.images, problem.channels,
                             problem.height * problem.width, map, turned.get());
        return pool_channels_last<Result>(problem, spans.get(), turned.get(), pooled);
      }
    }
  }
  launch_threads(pool_across_bins<Result>, tasks.count, problem, layout, tasks, spans.get(), map,
                 pooled);
}

}  // namespace

bool rois_are_valid(DType dtype, Binning binning, const void* rois, int64_t count, int64_t images) {
  if (count == 0) return true;
  const Check check;
  visit_wide_floating(dtype, [&](auto element) {
    launch_threads(find_bad_roi<decltype(element)>, count, binning, rois, count, images,
                   check.failed());
  });
  return check.passed();
}
OPWHEEL_CUDA_TWIN(rois_are_valid);

void pool_rois(const Pooling& problem, const void* map, void* pooled) {
  const int64_t pooled_size = problem.pooled_size();
  if (pooled_size == 0 || problem.map_size() == 0) {
    if (problem.argmax)
      launch_threads(fill_cycles, pooled_size, problem.argmax, pooled_size, -1, 1);
    return cuda::fill_zero(pooled, pooled_size * size_of(problem.dtype));
  }
  if (problem.binning == Binning::Rotated) return pool_rotated(problem, map, pooled);
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    if (problem.argmax) return pool<Maxima<T>, false>(problem, map, pooled);
    pool<Means<T, SampledSpan<Wide<T>>>, false>(problem, map, pooled);
  });
}
OPWHEEL_CUDA_TWIN(pool_rois);

void ps_pool_rois(const Pooling& problem, const void* map, void* pooled) {
  const int64_t pooled_size = problem.roi_count * problem.channels;
  if (pooled_size == 0 || problem.map_size() == 0) {
    return cuda::fill_zero(pooled, pooled_size * size_of(problem.dtype));
  }
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    if (problem.binning == Binning::Bilinear) {
      return pool<Means<T, SampledSpan<Wide<T>>>, true>(problem, map, pooled);
    }
    pool<Means<T, WindowSpan<Wide<T>>>, true>(problem, map, pooled);
  });
}
OPWHEEL_CUDA_TWIN(ps_pool_rois);

void number_channels(int64_t roi_count, int64_t channels, int32_t* numbers) {
  launch_threads(fill_cycles, roi_count * channels, numbers, roi_count * channels, 0, channels);
}
OPWHEEL_CUDA_TWIN(number_channels);

}  // namespace opwheel::kernels::cuda

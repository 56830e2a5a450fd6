// The gradient of roi_align for many channels, with no atomics. A warp owns a strip of pixels in
// one row, and goes through its image's rois in order. Its lanes find the taps together, and then
// each adds for channels of its own.
#pragma once

#include "kernels/common/matrices.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/vision/sorted_rois.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Of floats, these fill a sector of memory.
constexpr int kStrip = 8;
constexpr int kStripsPerWarp = kWarp / kStrip;

struct Strips {
  explicit Strips(const Pooling& problem)
      : across(divide_up(problem.width, kStrip)),
        bundles(divide_up(problem.channels, kBundle * kWarp)),
        count(problem.images * bundles * problem.height * across) {}

  int64_t across, bundles, count;
};

// A lane stands for each bin of an axis. Each strip looks at each roi of its image, which on a huge
// map would take longer than the sums. A tiny one would leave the device to a few warps.
inline bool suits_strips(const Pooling& problem) {
  constexpr int64_t kMostPixels = 1 << 19, kFewestStrips = 512;
  if (problem.channels < kFewestTiledChannels) return false;
  if (problem.pooled_height > kWarp || problem.pooled_width > kWarp) return false;
  return call().deterministic ||
         (problem.height * problem.width <= kMostPixels && Strips(problem).count >= kFewestStrips);
}

template <class W>
struct Strip {
  // `grads` is the roi's [bins, channels], from this lane's first channel on.
  __device__ void add_roi(const Pooling& problem, const SampledSpan<W>* rows, const W* grads) {
    const int height = static_cast<int>(problem.pooled_height);
    const int width = static_cast<int>(problem.pooled_width);
    const SampledSpan<W>* const columns = rows + height;
    const auto has_tap = [](const SampledSpan<W>& span, int pixel, W& weight) {
      return overlaps(span.reach, pixel, 1) && span.find_tap(pixel, weight);
    };
    W row_weight = 0, weight = 0;
    const bool is_near = lane() < width && overlaps(columns[lane()].reach, left, kStrip);
    const unsigned ys = ballot(lane() < height && has_tap(rows[lane()], row, row_weight));
    for (unsigned xs = ballot(is_near && ys != 0); xs != 0;) {
      // The lanes try each pixel of the strip in several bins at once.
      const int first_x = __ffs(xs) - 1, own_x = first_x + lane() / kStrip;
      const bool is_tap = own_x < width && has_tap(columns[own_x], left + lane() % kStrip, weight);
      xs &= ~(((1u << kStripsPerWarp) - 1) << first_x);
      for (unsigned waiting = ys; waiting != 0; waiting &= waiting - 1) {
        const int y = __ffs(waiting) - 1;
        add_bins(grads + (y * width + first_x) * problem.channels, problem.channels, is_tap,
                 from_lane(row_weight, y) * weight);
      }
    }
  }

  // Bins that lie side by side. A lane stands for each pixel in each of them.
  __device__ void add_bins(const W* grads, int64_t step, bool is_tap, double weight) {
    const unsigned taps = ballot(is_tap);
    const auto pixels_of = [&](int bin) { return taps >> bin * kStrip & ((1u << kStrip) - 1); };
    W loaded[kStripsPerWarp][kBundle];
    OPWHEEL_CUDA_UNROLL
    for (int bin = 0; bin < kStripsPerWarp; ++bin) {
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < kBundle; ++n) {
        loaded[bin][n] = pixels_of(bin) && n < channels ? grads[bin * step + n * kWarp] : 0;
      }
    }
    OPWHEEL_CUDA_UNROLL
    for (int bin = 0; bin < kStripsPerWarp; ++bin) {
      if (!pixels_of(bin)) continue;
      double widened[kBundle];
      OPWHEEL_CUDA_UNROLL
      for (int n = 0; n < kBundle; ++n) widened[n] = loaded[bin][n];
      OPWHEEL_CUDA_UNROLL
      for (int pixel = 0; pixel < kStrip; ++pixel) {
        const double factor = from_lane(weight, bin * kStrip + pixel);
        if (!(pixels_of(bin) >> pixel & 1)) continue;
        OPWHEEL_CUDA_UNROLL
        for (int n = 0; n < kBundle; ++n)
          sums[n][pixel] = std::fma(factor, widened[n], sums[n][pixel]);
      }
    }
  }

  // Turns the sums in shared memory, to write them with the lanes along the strip. `first` is the
  // warp's first channel in the map.
  __device__ void store(const Pooling& problem, int64_t channels_left, W* first) const {
    __shared__ W turned[kWarp][kStrip + 1];
    const int column = left + lane() % kStrip;
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) {
      OPWHEEL_CUDA_UNROLL
      for (int pixel = 0; pixel < kStrip; ++pixel) {
        turned[lane()][pixel] = static_cast<W>(sums[n][pixel]);
      }
      __syncwarp();
      for (int c = lane() / kStrip; c < kWarp; c += kStripsPerWarp) {
        if (n * kWarp + c >= channels_left || column >= problem.width) break;
        first[((n * kWarp + c) * problem.height + row) * problem.width + column] =
            turned[c][lane() % kStrip];
      }
      __syncwarp();
    }
  }

  int row, left, channels;
  double sums[kBundle][kStrip];
};

// `grads` is [roi_count, bins, channels].
template <class W>
__global__ void __launch_bounds__(kWarp, 1)
    collect_strips(Pooling problem, Strips strips, RoiLists lists,
                   const SampledSpan<W>* __restrict__ spans,
                   const Window<int>* __restrict__ reaches, const W* __restrict__ grads,
                   W* __restrict__ map) {
  for (const int64_t number : each_warp(strips.count)) {
    const int64_t line = number / strips.across, bundle = line / problem.height;
    const int64_t image = bundle / strips.bundles;
    const int64_t channel = (bundle - image * strips.bundles) * kBundle * kWarp;
    Strip<W> strip{static_cast<int>(line - bundle * problem.height),
                   static_cast<int>(number - line * strips.across) * kStrip,
                   bundle_size(problem.channels - channel - lane(), kWarp),
                   {}};
    const int64_t last = lists.starts[image + 1];
    for (int64_t first = lists.starts[image]; first < last; first += kWarp) {
      const int64_t own = lists.rois[std::min(first + lane(), last - 1)];
      const Window<int> rows = reaches[2 * own], columns = reaches[2 * own + 1];
      const bool is_near = first + lane() < last && overlaps(rows, strip.row, 1) &&
                           overlaps(columns, strip.left, kStrip);
      for (unsigned waiting = ballot(is_near); waiting != 0; waiting &= waiting - 1) {
        const int64_t roi = from_lane(own, __ffs(waiting) - 1);
        strip.add_roi(problem, spans + roi * spans_per_roi(problem),
                      grads + roi * problem.bins() * problem.channels + channel + lane());
      }
    }
    strip.store(problem, problem.channels - channel,
                map + (image * problem.channels + channel) * problem.height * problem.width);
  }
}

template <class W>
void collect_in_strips(const Pooling& problem, RoiLists lists, const SampledSpan<W>* spans,
                       const Window<int>* reaches, const void* pooled, void* map) {
  const Scratch<W> grads(problem.pooled_size());
  cuda::transpose_each(problem.dtype, problem.roi_count, problem.channels, problem.bins(), pooled,
                       grads.get());
  const Strips strips(problem);
  // A block is one warp, since strips differ in their rois, and none should wait for another.
  launch_blocks(collect_strips<W>, strips.count, kWarp, problem, strips, lists, spans, reaches,
                grads.get(), map);
}

}  // namespace
}  // namespace opwheel::kernels::cuda

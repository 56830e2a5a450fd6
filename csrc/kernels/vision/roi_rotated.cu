// A thread takes a bin in a bundle of channels, and finds its taps as it goes. In a deterministic
// backward pass it takes a pixel instead, and goes through its image's rois in order.
#include "kernels/cuda/elements.cuh"
#include "kernels/vision/gradient_sums.cuh"
#include "kernels/vision/roi_rotated.cuh"
#include "kernels/vision/rotated_roi.h"
#include "kernels/vision/sorted_rois.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class W>
__global__ void place_rois(Pooling problem, RotatedRoi* rois) {
  for (const int64_t i : each_thread(problem.roi_count)) {
    rois[i] = RotatedRoi(problem, static_cast<const W*>(problem.rois) + 6 * i);
  }
}

template <class W>
Scratch<RotatedRoi> rois_of(const Pooling& problem) {
  Scratch<RotatedRoi> rois(problem.roi_count);
  launch_threads(place_rois<W>, problem.roi_count, problem, rois.get());
  return rois;
}

// A thread's part of a tensor [outer, channels, inner].
struct Bundle {
  __device__ Bundle(int64_t task, int64_t channels, int64_t inner_size)
      : outer(task / inner_size / divide_up(channels, kBundle)),
        channel(task / inner_size % divide_up(channels, kBundle) * kBundle),
        inner(task % inner_size),
        start((outer * channels + channel) * inner_size + inner),
        size(bundle_size(channels - channel)) {}

  template <class Body>
  __device__ void for_each_channel(const Body& body) const {
    OPWHEEL_CUDA_UNROLL
    for (int n = 0; n < kBundle; ++n) {
      if (n < size) body(n);
    }
  }

  int64_t outer, channel, inner, start;
  int size;
};

OPWHEEL_PORTABLE int64_t count_bundles(const Pooling& problem, int64_t outer, int64_t inner) {
  return outer * divide_up(problem.channels, kBundle) * inner;
}

// Calls `body(position in the map, weight)` for the taps of a bin's first channel.
template <class W, class Body>
__device__ void for_each_tap(const Pooling& problem, const MapLayout& layout,
                             const RotatedRoi* rois, const Bundle& bin, const Body& body) {
  const int64_t plane = layout.plane(image_of<W>(problem, bin.outer), bin.channel, 0);
  rois[bin.outer].for_each_tap(
      problem, bin.inner / problem.pooled_width, bin.inner % problem.pooled_width,
      [&](int64_t row, int64_t column, double weight) {
        body(plane + row * layout.row_step + column * layout.column_step, weight);
      });
}

template <class T, class Sum>
__global__ void pool_bins(Pooling problem, MapLayout layout, const RotatedRoi* __restrict__ rois,
                          const T* __restrict__ map, T* __restrict__ pooled) {
  for (const int64_t i : each_thread(count_bundles(problem, problem.roi_count, problem.bins()))) {
    const Bundle bin(i, problem.channels, problem.bins());
    Sum sums[kBundle] = {};
    for_each_tap<Wide<T>>(problem, layout, rois, bin, [&](int64_t at, double weight) {
      bin.for_each_channel([&](int n) {
        sums[n] += widen(map[at + n * layout.channel_step]) * static_cast<Sum>(weight);
      });
    });
    bin.for_each_channel([&](int n) {
      pooled[bin.start + n * problem.bins()] = narrow<T>(static_cast<Wide<T>>(sums[n]));
    });
  }
}

template <class W>
__global__ void spread_bins(Pooling problem, MapLayout layout, const RotatedRoi* __restrict__ rois,
                            const W* __restrict__ pooled, double* map) {
  for (const int64_t i : each_thread(count_bundles(problem, problem.roi_count, problem.bins()))) {
    const Bundle bin(i, problem.channels, problem.bins());
    W grads[kBundle] = {};
    bin.for_each_channel([&](int n) { grads[n] = pooled[bin.start + n * problem.bins()]; });
    for_each_tap<W>(problem, layout, rois, bin, [&](int64_t at, double weight) {
      bin.for_each_channel(
          [&](int n) { atomic_add(map + at + n * layout.channel_step, grads[n] * weight); });
    });
  }
}

template <class W>
__global__ void collect_pixels(Pooling problem, RoiLists lists, const RotatedRoi* __restrict__ rois,
                               const W* __restrict__ pooled, W* __restrict__ map) {
  const int64_t pixels = problem.height * problem.width;
  for (const int64_t i : each_thread(count_bundles(problem, problem.images, pixels))) {
    const Bundle pixel(i, problem.channels, pixels);
    const int64_t row = pixel.inner / problem.width, column = pixel.inner % problem.width;
    double sums[kBundle] = {};
    for (int64_t j = lists.starts[pixel.outer]; j < lists.starts[pixel.outer + 1]; ++j) {
      const int64_t roi = lists.rois[j];
      const W* const grads = pooled + (roi * problem.channels + pixel.channel) * problem.bins();
      rois[roi].for_each_tap_of_pixel(problem, row, column, [&](int64_t bin, double weight) {
        pixel.for_each_channel([&](int n) { sums[n] += grads[n * problem.bins() + bin] * weight; });
      });
    }
    pixel.for_each_channel([&](int n) { map[pixel.start + n * pixels] = static_cast<W>(sums[n]); });
  }
}

}  // namespace

void pool_rotated(const Pooling& problem, const void* map, void* pooled) {
  const int64_t ratio = problem.sampling_ratio;
  const bool are_short = ratio > 0 && 4 * ratio * ratio <= kMostFloatTerms;
  visit_floating(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const Scratch<RotatedRoi> rois = rois_of<Wide<T>>(problem);
    launch_threads(are_short ? pool_bins<T, Wide<T>> : pool_bins<T, double>,
                   count_bundles(problem, problem.roi_count, problem.bins()), problem,
                   MapLayout(problem, false), rois.get(), map, pooled);
  });
}

void spread_rotated(const Pooling& problem, const void* pooled, void* map) {
  if (problem.pooled_size() == 0 || problem.map_size() == 0) {
    return cuda::fill_zero(map, problem.map_size() * size_of(problem.dtype));
  }
  visit_wide_floating(problem.dtype, [&](auto element) {
    using W = decltype(element);
    const Scratch<RotatedRoi> rois = rois_of<W>(problem);
    if (call().deterministic) {
      const SortedRois<W> sorted(problem);
      return launch_threads(collect_pixels<W>,
                            count_bundles(problem, problem.images, problem.height * problem.width),
                            problem, sorted.lists(), rois.get(), pooled, map);
    }
    sum_in_double(static_cast<W*>(map), problem.map_size(), [&](double* sums) {
      launch_threads(spread_bins<W>, count_bundles(problem, problem.roi_count, problem.bins()),
                     problem, MapLayout(problem, false), rois.get(), pooled, sums);
    });
  });
}

}  // namespace opwheel::kernels::cuda

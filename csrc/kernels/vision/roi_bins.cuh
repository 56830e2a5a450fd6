// The CUDA form of Note [Taps]. Only the device knows how long the lists of taps are, so they are
// not stored. Each bin gets a record of a fixed size for each axis, from which its taps follow.
#pragma once

#include <stdexcept>

#include "kernels/cuda/memory.cuh"
#include "kernels/vision/roi_axes.h"

namespace opwheel::kernels::cuda {
namespace {

// Along an axis the kernels count in 32 bits, since most GPUs are slow to convert between floats
// and longer integers. A bin can have twice as many samples as the axis has pixels.
constexpr int64_t kLongestSide = int64_t{1} << 29;

// One of `slices` nearly equal parts of [first, last). `slices` is a power of two.
__device__ inline Window<int> slice_of(Window<int> whole, int slice, int slices) {
  const int64_t count = whole.last - whole.first;
  const int shift = __popc(slices - 1);
  return {whole.first + static_cast<int>(count * slice >> shift),
          whole.first + static_cast<int>(count * (slice + 1) >> shift)};
}

// One axis of a bin of whole pixels.
template <class W>
struct WindowSpan {
  using Weight = W;

  static __device__ WindowSpan make(const Pooling& problem, W from, W to, int64_t bin, int64_t bins,
                                    int size) {
    const Window<int> reach = WindowAxis<W, int>(problem, from, to, bins, size).window(bin);
    if (reach.first >= reach.last) return {};
    return {reach, W{1} / static_cast<W>(reach.last - reach.first)};
  }

  // No fewer than there are.
  __device__ int most_taps() const { return reach.last - reach.first; }

  // Keeps a part of the taps, for for_each_tap alone.
  __device__ void keep_slice(int slice, int slices) { reach = slice_of(reach, slice, slices); }

  // Calls `body(pixel, weight)` in rising order.
  template <class Body>
  __device__ void for_each_tap(const Body& body) const {
    for (int pixel = reach.first; pixel < reach.last; ++pixel) body(pixel, weight);
  }

  // For a pixel within reach. Gives false if it has no tap.
  __device__ bool find_tap(int, W& found) const {
    found = weight;
    return true;
  }

  Window<int> reach;  // holds all taps
  W weight;
};

// One axis of a bin of bilinear samples, with the members of WindowSpan.
template <class W>
struct SampledSpan {
  using Weight = W;

  static __device__ SampledSpan make(const Pooling& problem, W from, W to, int64_t bin,
                                     int64_t bins, int size) {
    const auto samples = SampledAxis<W, int>(problem, from, to, bins, size).samples(bin);
    int first = 0, last = samples.steps;
    while (first < last && !is_near_map(samples.position(first), size)) ++first;
    while (first < last && !is_near_map(samples.position(last - 1), size)) --last;
    SampledSpan span{{0, 0}, {first, last}, size, samples};
    if (first < last) {
      const Interpolation<W, int> highest = span.at(last - 1);
      span.reach = {span.at(first).pixel, highest.pixel + 1 + highest.has_next};
    }
    return span;
  }

  __device__ int most_taps() const { return reach.last - reach.first; }

  __device__ void keep_slice(int slice, int slices) { steps = slice_of(steps, slice, slices); }

  // Samples that share a pixel make one tap.
  template <class Body>
  __device__ void for_each_tap(const Body& body) const {
    int step = steps.first, pixel = 0;
    if (step == steps.last) return;
    Interpolation<W, int> sample = at(step);
    WeightSum<W> carried;
    for (bool carries = false; carries || step < steps.last; ++pixel) {
      if (!carries) pixel = sample.pixel;
      WeightSum<W> weight = carried;
      carried = {};
      carries = false;
      while (step < steps.last && sample.pixel <= pixel) {
        weight.add(sample.weight);
        carried.add(sample.next_weight);
        carries = sample.has_next;
        if (++step < steps.last) sample = at(step);
      }
      body(pixel, weight.sum);
    }
  }

  __device__ bool find_tap(int pixel, W& found) const {
    int step = steps.first;
    for (int high = steps.last; step < high;) {
      const int middle = step + (high - step) / 2;
      if (at(middle).pixel < pixel - 1) {
        step = middle + 1;
      } else {
        high = middle;
      }
    }
    const int first = step;
    WeightSum<W> weight;
    for (; step < steps.last; ++step) {
      const Interpolation<W, int> sample = at(step);
      if (sample.pixel > pixel) break;
      weight.add(sample.pixel == pixel ? sample.weight : sample.next_weight);
    }
    found = weight.sum;
    return step > first;
  }

  __device__ Interpolation<W, int> at(int step) const {
    return interpolate(samples.position(step), samples.weight, size);
  }

  Window<int> reach;
  Window<int> steps;  // of the samples near the map
  int size;
  Samples<W, int> samples;
};

// Each roi has pooled_height spans of rows and then pooled_width spans of columns.
OPWHEEL_PORTABLE inline int64_t spans_per_roi(const Pooling& problem) {
  return problem.pooled_height + problem.pooled_width;
}

template <class Span>
__global__ void make_spans(Pooling problem, Span* spans) {
  const int64_t height = problem.pooled_height, width = problem.pooled_width;
  for (const int64_t i : each_thread(problem.roi_count * (height + width))) {
    const int64_t roi = i / (height + width), bin = i % (height + width);
    const bool is_row = bin < height;
    const auto* from =
        static_cast<const typename Span::Weight*>(problem.rois) + 5 * roi + 1 + is_row;
    spans[i] =
        Span::make(problem, from[0], from[2], is_row ? bin : bin - height, is_row ? height : width,
                   static_cast<int>(is_row ? problem.height : problem.width));
  }
}

// For a map that is not empty.
template <class Span>
Scratch<Span> spans_of(const Pooling& problem) {
  if (problem.height > kLongestSide || problem.width > kLongestSide) {
    throw std::runtime_error("on CUDA, a map's height and width must be at most 536870912");
  }
  Scratch<Span> spans(problem.roi_count, spans_per_roi(problem));
  launch_threads(make_spans<Span>, problem.roi_count * spans_per_roi(problem), problem,
                 spans.get());
  return spans;
}

template <class W>
__device__ int64_t image_of(const Pooling& problem, int64_t roi) {
  return static_cast<int64_t>(
      static_cast<const W*>(problem.rois)[roi_fields(problem.binning) * roi]);
}

// Where a channel of the pooled tensor finds its pixels in the map.
struct MapLayout {
  MapLayout(const Pooling& problem, bool position_sensitive)
      : channels(position_sensitive ? problem.channels / problem.bins() : problem.channels),
        image_step(problem.channels * problem.height * problem.width),
        column_step(problem.channels_last ? problem.channels : 1),
        row_step(problem.width * column_step) {
    const int64_t plane_step = problem.channels_last ? 1 : problem.height * problem.width;
    bin_step = position_sensitive ? plane_step : 0;
    channel_step = position_sensitive ? problem.bins() * plane_step : plane_step;
  }

  __device__ int64_t plane(int64_t image, int64_t channel, int64_t bin) const {
    return image * image_step + channel * channel_step + bin * bin_step;
  }

  int64_t channels;  // of the pooled tensor
  int64_t image_step, column_step, row_step, bin_step, channel_step;
};

// So many channels share the work of finding a tap, and their loads overlap.
constexpr int kBundle = 4;
// With fewer channels, a warp whose lanes lie across them would mostly idle.
constexpr int64_t kFewestTiledChannels = 16;

// How many of a bundle's channels exist, if they lie `step` apart and `left` remain from the first.
__device__ inline int bundle_size(int64_t left, int step = 1) {
  return static_cast<int>(std::min(divide_up(left, step), int64_t{kBundle}));
}

// One thread's work: a slice of the rows of one bin, in a bundle of channels.
struct BinTask {
  int64_t roi, channel, bin;
  int channels, slice;
};

// Neighbouring threads take neighbouring bins, which coalesces their accesses to the pooled tensor
// and keeps those to a plane close together. All rois of a bundle come before the next bundle, so
// that its planes stay in the cache. Where bins are few and may be large, several lanes
// share one. That depends on the shapes alone, and so does the order of a sum.
struct BinTasks {
  BinTasks(const Pooling& problem, int64_t channels)
      : bins(problem.bins()),
        channels(channels),
        rois(problem.roi_count),
        count(divide_up(channels, kBundle) * rois * bins) {
    constexpr int64_t kEnoughThreads = 32768, kFewestRows = 4;
    const int64_t rows = problem.sampling_ratio > 0 ? problem.sampling_ratio
                                                    : problem.height / problem.pooled_height;
    while (slices < kWarp && count < kEnoughThreads && rows >= 2 * slices * kFewestRows) {
      slices *= 2;
      count *= 2;
    }
  }

  __device__ BinTask operator[](int64_t task) const {
    const int64_t whole = task >> __popc(slices - 1), line = whole / bins, bundle = line / rois;
    const int64_t roi = line - bundle * rois, channel = bundle * kBundle;
    return {roi, channel, whole - line * bins, bundle_size(channels - channel),
            static_cast<int>(task & (slices - 1))};
  }

  __device__ int64_t in_pooled(const BinTask& task) const {
    return (task.roi * channels + task.channel) * bins + task.bin;
  }

  int64_t bins, channels, rois, count;
  int slices = 1;
};

template <class Span>
struct Bin {
  template <class Stored>
  __device__ Bin(const Pooling& problem, const Stored* spans, int64_t roi, int64_t bin)
      : rows(spans[roi * spans_per_roi(problem) + bin / problem.pooled_width]),
        columns(spans[roi * spans_per_roi(problem) + problem.pooled_height +
                      bin % problem.pooled_width]) {}

  Span rows, columns;
};

}  // namespace
}  // namespace opwheel::kernels::cuda

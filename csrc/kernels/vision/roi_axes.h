// Where a roi's bins lie along one axis. `Index` counts along that axis.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/common/portable.h"
#include "kernels/vision/roi.h"

namespace opwheel::kernels {

// The pixels [first, last).
template <class Index>
struct Window {
  Index first, last;
};

// A window's edges are rounded in W, as upstream's are, since trained models depend on them.
template <class W, class Index>
class WindowAxis {
 public:
  OPWHEEL_PORTABLE WindowAxis(const Pooling& problem, W from, W to, int64_t bins, Index size) {
    const bool closed = problem.binning == Binning::ClosedWindow;
    const W scale = static_cast<W>(problem.spatial_scale);
    start_ = std::round(from * scale);
    const double span = std::round(to * scale) - start_ + closed;
    // Half of it is within W's range.
    bin_length_ = static_cast<W>(std::max(span, 1.0) / 2) / static_cast<W>(bins) * 2;
    limit_ = std::isfinite(span) ? std::max<Index>(size - !closed, 0) : 0;
  }

  OPWHEEL_PORTABLE Window<Index> window(int64_t bin) const {
    return {on_map(std::floor(static_cast<W>(bin) * bin_length_)),
            on_map(std::ceil(static_cast<W>(bin + 1) * bin_length_))};
  }

 private:
  OPWHEEL_PORTABLE Index on_map(double offset) const {
    return start_ + offset > 0 ? static_cast<Index>(std::min(start_ + offset, limit_)) : 0;
  }

  double start_, limit_;
  W bin_length_;
};

// The samples of one bin. They come in rising order, so that those which share a pixel are
// neighbours.
template <class W, class Index>
struct Samples {
  OPWHEEL_PORTABLE W position(Index step) const {
    if (is_cut_short) return static_cast<W>(origin + step * spacing);
    const W sample = static_cast<W>(is_reversed ? steps - 1 - step : step) + W{0.5};
    return start + sample * length / count;
  }

  W start, length, count, weight;
  Index steps;
  bool is_reversed;
  // For a bin far larger than the map, the steps cover only the samples around the map. Those are
  // more than half a pixel apart, so the map's size bounds the work.
  bool is_cut_short;
  double origin, spacing;
};

template <class W, class Index>
class SampledAxis {
 public:
  OPWHEEL_PORTABLE SampledAxis(const Pooling& problem, W from, W to, int64_t bins, Index size)
      : most_steps_(2 * (size + 2)) {
    const W scale = static_cast<W>(problem.spatial_scale), shift = problem.aligned ? W{0.5} : 0;
    start_ = from * scale - shift;
    W length = (to * scale - shift) - start_;
    if (!problem.aligned && length < 1) length = 1;
    bin_length_ = length / static_cast<W>(bins);
    const bool adaptive = problem.sampling_ratio <= 0;
    count_ = adaptive ? std::ceil(bin_length_) : static_cast<W>(problem.sampling_ratio);
    has_samples_ = std::isfinite(length) && count_ >= 1;
    is_reversed_ = length < 0;
    is_cut_short_ = adaptive && count_ > static_cast<double>(most_steps_);
  }

  OPWHEEL_PORTABLE Samples<W, Index> samples(int64_t bin) const {
    if (!has_samples_) return {};
    const W start = start_ + static_cast<W>(bin) * bin_length_;
    Samples<W, Index> all{start, bin_length_, count_, 1 / count_, 0, is_reversed_, false, 0, 0};
    if (!is_cut_short_) {
      all.steps = static_cast<Index>(count_);
      return all;
    }
    const double wide_start = start, count = count_, spacing = bin_length_ / count;
    const double first = std::max(std::floor((-1 - wide_start) / spacing - 0.5), 0.0);
    const double steps = std::min<double>(count - first, most_steps_);
    all.steps = steps > 0 ? static_cast<Index>(steps) : 0;
    all.is_cut_short = true;
    all.origin = wide_start + (first + 0.5) * spacing;
    all.spacing = spacing;
    return all;
  }

 private:
  Index most_steps_;
  W start_, bin_length_, count_;
  bool has_samples_, is_reversed_, is_cut_short_;
};

// A sample within one pixel of the map is moved onto it. Any other, NaN included, counts as 0.
template <class W, class Index>
OPWHEEL_PORTABLE bool is_near_map(W position, Index size) {
  return position >= -1 && position <= static_cast<W>(size);
}

// How a sample's weight falls on a pixel and on the next one.
template <class W, class Index>
struct Interpolation {
  Index pixel;
  W weight, next_weight;
  bool has_next;
};

// The weight that thousands of samples may give to one pixel, by Kahan's summation.
template <class W>
struct WeightSum {
  OPWHEEL_PORTABLE void add(W weight) {
    const W term = weight - excess, before = sum;
    sum += term;
    excess = (sum - before) - term;
  }

  W sum = 0, excess = 0;
};

// For a position near the map.
template <class W, class Index>
OPWHEEL_PORTABLE Interpolation<W, Index> interpolate(W position, W weight, Index size) {
  position = std::max<W>(position, 0);
  const Index low = static_cast<Index>(position);
  if (low >= size - 1) return {size - 1, weight, 0, false};
  const W fraction = position - static_cast<W>(low);
  return {low, (1 - fraction) * weight, fraction * weight, true};
}

}  // namespace opwheel::kernels

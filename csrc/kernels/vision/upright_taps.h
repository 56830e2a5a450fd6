// The taps of upright rois: a list for each row of bins, and one for each column. See Note [Taps].
#pragma once

#include "kernels/vision/roi_axes.h"
#include "kernels/vision/roi_plan.h"

namespace opwheel::kernels {

template <class W>
class UprightTaps {
 public:
  explicit UprightTaps(const Pooling& problem) : problem_(problem) {}

  TapStore<W> take() && {
    const int64_t height = problem_.pooled_height, width = problem_.pooled_width;
    starts_.reserve(problem_.roi_count * (height + width) + 1);
    taps_.reserve(4 * starts_.capacity());
    starts_.push_back(0);
    double reads = 0;
    for (int64_t i = 0; i < problem_.roi_count; ++i) {
      const W* roi = static_cast<const W*>(problem_.rois) + 5 * i;
      const double rows = add_axis(roi[2], roi[4], height, problem_.height, problem_.width);
      reads += rows * add_axis(roi[1], roi[3], width, problem_.width, 1);
    }
    return {std::move(taps_), std::move(starts_), problem_.roi_count, reads};
  }

 private:
  // Adds the lists of one axis of one roi, and returns how many taps they hold.
  int64_t add_axis(W from, W to, int64_t bins, int64_t size, int64_t stride) {
    const size_t taps_before = taps_.size();
    if (problem_.binning == Binning::Bilinear) {
      add_sampled_bins(from, to, bins, size, stride);
    } else {
      add_windows(from, to, bins, size, stride);
    }
    return taps_.size() - taps_before;
  }

  void add_windows(W from, W to, int64_t bins, int64_t size, int64_t stride) {
    const WindowAxis<W, int64_t> axis(problem_, from, to, bins, size);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const auto [first, last] = axis.window(bin);
      for (int64_t i = first; i < last; ++i) taps_.push_back({i * stride, W{1} / (last - first)});
      starts_.push_back(taps_.size());
    }
  }

  void add_sampled_bins(W from, W to, int64_t bins, int64_t size, int64_t stride) {
    const SampledAxis<W, int64_t> axis(problem_, from, to, bins, size);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const Samples<W, int64_t> samples = axis.samples(bin);
      for (int64_t step = 0; step < samples.steps; ++step) {
        const W position = samples.position(step);
        if (!is_near_map(position, size)) continue;
        const auto shares = interpolate(position, samples.weight, size);
        add_tap(shares.pixel * stride, shares.weight);
        if (shares.has_next) add_tap((shares.pixel + 1) * stride, shares.next_weight);
      }
      starts_.push_back(taps_.size());
    }
  }

  void add_tap(int64_t pixels, W weight) {
    const int64_t end = taps_.size();
    for (int64_t i = std::max(end - 2, starts_.back()); i < end; ++i) {
      if (taps_[i].pixels != pixels) continue;
      last_weights_[i & 1].add(weight);
      taps_[i].weight = last_weights_[i & 1].sum;
      return;
    }
    last_weights_[end & 1] = {weight, 0};
    taps_.push_back({pixels, weight});
  }

  const Pooling& problem_;
  WeightSum<W> last_weights_[2];  // of the last two taps
  std::vector<Tap<W>> taps_;
  std::vector<int64_t> starts_;
};

template <class W>
RoiPlan<W> upright_plan(const Pooling& problem) {
  return {problem, UprightTaps<W>(problem).take()};
}

}  // namespace opwheel::kernels

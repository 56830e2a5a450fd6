// Works out, once for all channels, which pixels each bin reads. See Note [Taps].
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/common/indices.h"
#include "kernels/vision/roi_axes.h"
#include "kernels/vision/roi_taps.h"

namespace opwheel::kernels {

class RoisByImage {
 public:
  explicit RoisByImage(const Pooling& problem)
      : problem_(problem),
        image_of_(problem.roi_count),
        image_starts_(problem.images + 1),
        by_image_(problem.roi_count) {
    visit_wide_floating(wide(problem.dtype), [&](auto element) {
      const auto* rois = static_cast<const decltype(element)*>(problem.rois);
      for (int64_t i = 0; i < problem.roi_count; ++i)
        image_of_[i] = static_cast<int64_t>(rois[5 * i]);
    });
    sort_by_group(image_of_.data(), problem.roi_count, problem.images, image_starts_.data(),
                  by_image_.data());
  }

  int64_t images_with_rois() const {
    int64_t count = 0;
    for (int64_t i = 0; i < problem_.images; ++i) count += image_starts_[i] < image_starts_[i + 1];
    return count;
  }

  RoiTask task_for_image(int64_t image) const {
    const int64_t first = image_starts_[image], count = image_starts_[image + 1] - first;
    return {image, 0, 0, by_image_.data() + first, count, nullptr, nullptr};
  }

  RoiTask task_for_roi(int64_t position) const {
    const int64_t* roi = &by_image_[position];
    return {image_of_[*roi], 0, problem_.channels, roi, 1, nullptr, nullptr};
  }

 protected:
  const Pooling& problem_;
  std::vector<int64_t> image_of_, image_starts_, by_image_;
};

template <class W>
class RoiPlan : public RoisByImage {
 public:
  explicit RoiPlan(const Pooling& problem) : RoisByImage(problem) {
    const W* rois = static_cast<const W*>(problem.rois);
    const int64_t list_count = problem.roi_count * (problem.pooled_height + problem.pooled_width);
    starts_.reserve(list_count + 1);
    taps_.reserve(4 * list_count);
    starts_.push_back(0);
    for (int64_t i = 0; i < problem.roi_count; ++i) {
      const W* roi = rois + 5 * i;
      const double rows =
          add_axis(roi[2], roi[4], problem.pooled_height, problem.height, problem.width);
      reads_ += rows * add_axis(roi[1], roi[3], problem.pooled_width, problem.width, 1);
    }
  }

  TapLists lists() const { return {taps_.data(), starts_.data()}; }

  // How many pixels of one channel all the bins read together.
  double reads() const { return reads_; }

  // From the top of the map down, so that neighbours find their pixels in the cache.
  void sort_rois_by_position() {
    const auto top = [&](int64_t roi) {
      const int64_t* first = &starts_[roi * (problem_.pooled_height + problem_.pooled_width)];
      return first[0] < first[problem_.pooled_height] ? taps_[first[0]].pixels : 0;
    };
    for (int64_t image = 0; image < problem_.images; ++image) {
      std::stable_sort(by_image_.begin() + image_starts_[image],
                       by_image_.begin() + image_starts_[image + 1],
                       [&](int64_t a, int64_t b) { return top(a) < top(b); });
    }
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

  WeightSum<W> last_weights_[2];  // of the last two taps
  std::vector<Tap<W>> taps_;
  std::vector<int64_t> starts_;
  double reads_ = 0;
};

}  // namespace opwheel::kernels

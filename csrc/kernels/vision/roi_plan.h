// Works out, once for all channels, which pixels each bin reads. See Note [Taps].
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/common/indices.h"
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

  // A window's edges are rounded in W, as upstream's are, since trained models depend on them.
  void add_windows(W from, W to, int64_t bins, int64_t size, int64_t stride) {
    const bool closed = problem_.binning == Binning::ClosedWindow;
    const W scale = static_cast<W>(problem_.spatial_scale);
    const double start = std::round(from * scale), span = std::round(to * scale) - start + closed;
    const W bin_length = static_cast<W>(std::max(span, 1.0)) / static_cast<W>(bins);
    const double limit = std::isfinite(span) ? std::max<int64_t>(size - !closed, 0) : 0;
    const auto on_map = [&](double offset) {
      return start + offset > 0 ? static_cast<int64_t>(std::min(start + offset, limit)) : 0;
    };
    for (int64_t bin = 0; bin < bins; ++bin) {
      const int64_t first = on_map(std::floor(static_cast<W>(bin) * bin_length));
      const int64_t last = on_map(std::ceil(static_cast<W>(bin + 1) * bin_length));
      for (int64_t i = first; i < last; ++i) taps_.push_back({i * stride, W{1} / (last - first)});
      starts_.push_back(taps_.size());
    }
  }

  void add_sampled_bins(W from, W to, int64_t bins, int64_t size, int64_t stride) {
    const W scale = static_cast<W>(problem_.spatial_scale), shift = problem_.aligned ? 0.5 : 0;
    const W start = from * scale - shift;
    W length = (to * scale - shift) - start;
    if (!problem_.aligned && length < 1) length = 1;
    const W bin_length = length / static_cast<W>(bins);
    const bool adaptive = problem_.sampling_ratio <= 0;
    const W samples = adaptive ? std::ceil(bin_length) : static_cast<W>(problem_.sampling_ratio);
    const bool has_samples = std::isfinite(length) && samples >= 1;

    for (int64_t bin = 0; bin < bins; ++bin) {
      const W bin_start = start + static_cast<W>(bin) * bin_length;
      if (has_samples && adaptive && samples > 2 * (size + 2.0)) {
        add_samples_near_map(bin_start, bin_length, samples, size, stride);
      } else if (has_samples) {
        // Always in rising order, so that samples which share a pixel are neighbours.
        for (int64_t step = 0, count = static_cast<int64_t>(samples); step < count; ++step) {
          const W sample = static_cast<W>(length < 0 ? count - 1 - step : step) + W{0.5};
          add_sample(bin_start + sample * bin_length / samples, 1 / samples, size, stride);
        }
      }
      starts_.push_back(taps_.size());
    }
  }

  // For a bin far larger than the map. Its samples are more than half a pixel apart, so the map's
  // size bounds the work.
  void add_samples_near_map(double start, double length, double samples, int64_t size,
                            int64_t stride) {
    const double spacing = length / samples;
    const double first = std::max(std::floor((-1 - start) / spacing - 0.5), 0.0);
    const double origin = start + (first + 0.5) * spacing;
    for (int64_t step = 0; step < 2 * (size + 2) && step < samples - first; ++step) {
      add_sample(static_cast<W>(origin + step * spacing), static_cast<W>(1 / samples), size,
                 stride);
    }
  }

  // A sample within one pixel of the map is moved onto it. Any other, NaN included, counts as 0.
  void add_sample(W position, W weight, int64_t size, int64_t stride) {
    if (!(position >= -1 && position <= static_cast<W>(size))) return;
    position = std::max<W>(position, 0);
    const int64_t low = static_cast<int64_t>(position);
    if (low >= size - 1) return add_tap((size - 1) * stride, weight);
    const W fraction = position - static_cast<W>(low);
    add_tap(low * stride, (1 - fraction) * weight);
    add_tap((low + 1) * stride, fraction * weight);
  }

  void add_tap(int64_t pixels, W weight) {
    const int64_t end = taps_.size();
    for (int64_t i = std::max(end - 2, starts_.back()); i < end; ++i) {
      if (taps_[i].pixels != pixels) continue;
      taps_[i].weight += weight;
      return;
    }
    taps_.push_back({pixels, weight});
  }

  std::vector<Tap<W>> taps_;
  std::vector<int64_t> starts_;
  double reads_ = 0;
};

}  // namespace opwheel::kernels

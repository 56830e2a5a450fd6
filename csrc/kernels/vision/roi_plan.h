// Works out, once for all channels, which pixels each bin reads. See Note [Taps].
#pragma once

#include <algorithm>
#include <utility>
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
        image_of_[i] = static_cast<int64_t>(rois[roi_fields(problem.binning) * i]);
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

// What TapLists point into.
template <class W>
struct TapStore {
  std::vector<Tap<W>> taps;
  std::vector<int64_t> starts{0};
  int64_t roi_count = 0;
  double reads = 0;  // how many pixels of one channel all the bins read together
};

template <class W>
class RoiPlan : public RoisByImage {
 public:
  RoiPlan(const Pooling& problem, TapStore<W> store)
      : RoisByImage(problem), store_(std::move(store)) {}

  TapLists lists() const {
    const bool is_rotated = problem_.binning == Binning::Rotated;
    const int64_t rows = is_rotated ? 1 : problem_.pooled_height;
    const int64_t columns = is_rotated ? problem_.bins() : problem_.pooled_width;
    return {store_.taps.data(), store_.starts.data(), rows, rows + columns};
  }

  double reads() const { return store_.reads; }

  // From the top of the map down, so that neighbours find their pixels in the cache.
  void sort_rois_by_position() {
    const TapLists all = lists();
    const auto top = [&](int64_t roi) {
      const int64_t* starts = all.starts + roi * all.lists_per_roi;
      const int64_t column = starts[all.row_lists];
      if (starts[0] == column || column == starts[all.lists_per_roi]) return int64_t{0};
      return store_.taps[starts[0]].pixels + store_.taps[column].pixels;
    };
    for (int64_t image = 0; image < problem_.images; ++image) {
      std::stable_sort(by_image_.begin() + image_starts_[image],
                       by_image_.begin() + image_starts_[image + 1],
                       [&](int64_t a, int64_t b) { return top(a) < top(b); });
    }
  }

 private:
  TapStore<W> store_;
};

}  // namespace opwheel::kernels

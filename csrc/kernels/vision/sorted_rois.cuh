// The rois by their images, for the owner of a pixel to go through.
#pragma once

#include "kernels/common/indices.cuh"
#include "kernels/vision/roi_bins.cuh"

namespace opwheel::kernels::cuda {
namespace {

// The rois of an image are rois[starts[image]], ..., rois[starts[image + 1] - 1].
struct RoiLists {
  const int64_t *starts, *rois;
};

__device__ inline bool overlaps(Window<int> window, int first, int count) {
  return window.first < first + count && first < window.last;
}

// `reaches` is [roi_count, 2]: the rows and the columns that hold all of a roi's taps.
template <class Span>
__global__ void find_reaches(Pooling problem, const Span* spans, Window<int>* reaches) {
  for (const int64_t i : each_thread(2 * problem.roi_count)) {
    const Span* const axis = spans + i / 2 * spans_per_roi(problem) + i % 2 * problem.pooled_height;
    Window<int> whole{INT32_MAX, 0};
    for (int64_t bin = 0; bin < (i % 2 ? problem.pooled_width : problem.pooled_height); ++bin) {
      const Window<int> reach = axis[bin].reach;
      if (reach.first == reach.last) continue;
      whole = {std::min(whole.first, reach.first), std::max(whole.last, reach.last)};
    }
    reaches[i] = whole;
  }
}

template <class W>
__global__ void find_images(Pooling problem, int64_t* images) {
  for (const int64_t roi : each_thread(problem.roi_count)) images[roi] = image_of<W>(problem, roi);
}

template <class W>
class SortedRois {
 public:
  explicit SortedRois(const Pooling& problem)
      : starts_(problem.images + 1), rois_(problem.roi_count) {
    const Scratch<int64_t> images(problem.roi_count);
    launch_threads(find_images<W>, problem.roi_count, problem, images.get());
    cuda::sort_by_group(images.get(), problem.roi_count, problem.images, starts_.get(),
                        rois_.get());
  }

  RoiLists lists() const { return {starts_.get(), rois_.get()}; }

 private:
  Scratch<int64_t> starts_, rois_;
};

}  // namespace
}  // namespace opwheel::kernels::cuda

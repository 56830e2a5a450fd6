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

// What pool_rois and roi_align_backward do for rotated rois.
#pragma once

#include "kernels/vision/roi.h"

namespace opwheel::kernels::cuda {

// Neither tensor may be empty.
void pool_rotated(const Pooling& problem, const void* map, void* pooled);

void spread_rotated(const Pooling& problem, const void* pooled, void* map);

}  // namespace opwheel::kernels::cuda

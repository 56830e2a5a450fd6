// Tells whether the gradient of some pixel has too many terms for a sum in float.
#pragma once

#include "kernels/vision/roi_plan.h"

namespace opwheel::kernels {

bool has_crowded_pixel(const Pooling& problem, const RoiPlan<float>& plan);
inline bool has_crowded_pixel(const Pooling&, const RoiPlan<double>&) { return false; }

}  // namespace opwheel::kernels

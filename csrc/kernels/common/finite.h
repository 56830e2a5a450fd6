#pragma once

#include "kernels/common/dtype.h"

namespace opwheel::kernels {

// For float32 or float64.
bool all_finite(DType dtype, const void* values, int64_t count);

}  // namespace opwheel::kernels

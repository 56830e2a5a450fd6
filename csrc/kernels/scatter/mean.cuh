#pragma once

#include "kernels/scatter/mean.h"

namespace opwheel::kernels::cuda {

void divide_by_group_size(const GroupIndex& groups, Reduce rounding, DType dtype, const void* sums,
                          void* out);

}  // namespace opwheel::kernels::cuda

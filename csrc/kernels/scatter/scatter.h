#pragma once

#include "kernels/common/reduce_rows.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

// Reduces each group's members, in an order that the shapes alone decide. On CUDA, only a
// deterministic call is sure of that. With a per-column index the dtype must be wide.
void scatter(const Reduction& reduction, const GroupIndex& groups);

// For each member, the product of the rest of its group. Given `tangent`, the derivative of that
// in the tangent's direction. There is no division, so zeros are no special case. The dtype is
// float32 or float64.
void product_of_others(const GroupIndex& groups, DType dtype, const void* src, const void* tangent,
                       void* out);

}  // namespace opwheel::kernels

// Division by the size of each group. `out` may be `sums`.
#pragma once

#include "kernels/common/reduce_rows.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

void divide_by_group_size(const GroupIndex& groups, Reduce rounding, DType dtype, const void* sums,
                          void* out);
void divide_by_segment_size(const Segments& groups, Reduce rounding, DType dtype, const void* sums,
                            void* out);

}  // namespace opwheel::kernels

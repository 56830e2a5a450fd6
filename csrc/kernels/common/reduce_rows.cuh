// The CUDA twin of reduce_rows.h, for other kernels. It uses no atomics.
#pragma once

#include "kernels/common/reduce_rows.h"

namespace opwheel::kernels::cuda {

void reduce_rows(const Reduction& reduction, const RowGroups& layout);

}  // namespace opwheel::kernels::cuda

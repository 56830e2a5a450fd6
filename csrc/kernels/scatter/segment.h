#pragma once

#include "kernels/common/reduce_rows.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

void segment(const Reduction& reduction, const Segments& segments);

}  // namespace opwheel::kernels

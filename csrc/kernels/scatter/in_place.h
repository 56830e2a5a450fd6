// A scatter that updates each group where it lies.
#pragma once

#include "kernels/common/reduce_rows.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

// Wider rows cost less to sort.
constexpr int64_t kWidestRowInPlace = 4;

// The rows are no wider than that, or the index is per column.
void scatter_in_place(const Reduction& reduction, const GroupIndex& groups);

}  // namespace opwheel::kernels

#pragma once

#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

// Writes an index for the same groups, in which each has the position of its first member for a
// number. So `members` groups are enough, and a sorted index stays sorted.
void renumber_groups(const GroupIndex& groups, int64_t* numbers);

}  // namespace opwheel::kernels

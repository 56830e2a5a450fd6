#pragma once

#include "kernels/common/indices.h"

namespace opwheel::kernels {

// A stable sort of any int64: sorted[i] is values[order[i]]. `summary` may be wider than the truth,
// which costs time.
void index_sort(const int64_t* values, int64_t count, const IndexSummary& summary, int64_t* sorted,
                int64_t* order);

}  // namespace opwheel::kernels

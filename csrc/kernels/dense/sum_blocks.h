#pragma once

#include <cstdint>

namespace opwheel::kernels::cuda {

// From terms [blocks, count] to their sums [count], which are taken in double. `initial` is null,
// or one more block, and may be `sums`.
void sum_blocks(const float* terms, int64_t blocks, int64_t count, const float* initial,
                float* sums);

}  // namespace opwheel::kernels::cuda

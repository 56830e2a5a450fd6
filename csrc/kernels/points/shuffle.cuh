#pragma once

#include "kernels/common/random.h"
#include "kernels/cuda/memory.cuh"

namespace opwheel::kernels::cuda {

// What this loop makes of 0, ..., count - 1:
//   for (i = count - 1; i > 0; --i) swap(order[i], order[random.below(i + 1)]);
Scratch<int64_t> shuffled_order(int64_t count, Random random);

}  // namespace opwheel::kernels::cuda

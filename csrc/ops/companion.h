// This flavor's CUDA kernels. See Note [The companion].
#pragma once

#include <string_view>

#include "kernels/cuda/companion.h"

namespace opwheel::ops {

bool has_cuda_kernels();

// For the cpu flavor: says which extra would take the CUDA tensor of this name.
[[noreturn]] void fail_without_cuda_kernels(std::string_view name);

// Loads it on first use. Throws, saying why, if it cannot.
const kernels::cuda::Companion& companion();

}  // namespace opwheel::ops

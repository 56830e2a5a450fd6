// Shares dense products out among threads, for torch's matrix product to compute.
//
// Note [Tiles]
// Left to itself, a BLAS would run small products one after another, cut a large one by its count
// of threads, and let a long float32 sum stall. So the products are cut by their shapes alone, one
// thread multiplies each tile, and a deep tile is summed in blocks, and those in double.
#pragma once

#include <vector>

#include "kernels/common/matrices.h"

namespace opwheel::kernels {

// Sets `out`, and does not add to it. One step of each factor is 1. Any thread may call it.
using Multiply = void (*)(const Product& product);

// A Multiply by our own kernel.
void multiply_without_torch(const Product& product);

// In float32 or float64. No size may be 0.
void multiply_in_tiles(const std::vector<Product>& products, Multiply multiply);

}  // namespace opwheel::kernels

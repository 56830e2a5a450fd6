// Checks the cells of a batch of periodic structures, and gives the kernels' view of them.
#pragma once

#include <vector>

#include "kernels/points/lattice.h"
#include "ops/clouds.h"

namespace opwheel::ops {

// A lattice for each of `structures`, or one that all share. A cell without atoms may be singular.
std::vector<kernels::Lattice> checked_lattices(const Tensor& cell, const OptionalTensor& pbc,
                                               const CheckedClouds& structures, bool has_batch);

}  // namespace opwheel::ops

// Greedy matching of a graph's nodes. Each choice depends on all before it, so this has one thread.
#pragma once

#include <cstdint>

namespace opwheel::kernels {

// Takes the nodes in random order. Each that is still free pairs up with its first free neighbour;
// or, given weights, with the last of the heaviest, unless that weighs less than 0. Both get the
// lower of their two numbers.
void graclus(const int64_t* rowptr, const int64_t* col, const double* weight, int64_t nodes,
             uint64_t seed, int64_t* cluster);

}  // namespace opwheel::kernels

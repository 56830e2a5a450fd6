// Greedy matching of a graph's nodes. Each choice depends on those before it, so the CPU has one
// thread.
#pragma once

#include <cstdint>

namespace opwheel::kernels {

struct Graph {
  const int64_t *rowptr, *col;
  const double* weight;  // optional
  int64_t nodes, edges;
};

// Takes the nodes in random order. Each that is still free pairs up with its first free neighbour;
// or, given weights, with the last of the heaviest, unless that weighs less than 0. Both get the
// lower of their two numbers.
void graclus(const Graph& graph, uint64_t seed, int64_t* cluster);

}  // namespace opwheel::kernels

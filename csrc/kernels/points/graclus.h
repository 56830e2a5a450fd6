// Greedy matching of a graph's nodes. Each choice depends on those before it, so the CPU has one
// thread.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

struct Weights {
  const void* values;  // float64 or int64; optional
  bool is_integer;

  // Orders as the weights do, but is negative for all that are NaN or below 0.
  OPWHEEL_PORTABLE int64_t rank(int64_t edge) const {
    if (is_integer) return static_cast<const int64_t*>(values)[edge];
    const double weight = static_cast<const double*>(values)[edge];
    int64_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return weight >= 0 ? bits & INT64_MAX : -1;
  }
};

struct Graph {
  const int64_t *rowptr, *col;
  Weights weight;
  int64_t nodes, edges;
};

// Takes the nodes in random order. Each that is still free pairs up with its first free neighbour;
// or, given weights, with the last of the heaviest, unless that weighs less than 0. Both get the
// lower of their two numbers.
void graclus(const Graph& graph, uint64_t seed, int64_t* cluster);

}  // namespace opwheel::kernels

// Random walks on a graph, with node2vec's bias.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

template <class Index>
struct WalksOf {
  const Index *rowptr, *col;
  int64_t nodes, edges;
  bool is_checked;  // as a whole, so that CUDA need not wait for a second verdict
  const int64_t* start;
  int64_t count, length;
  // A step back weighs 1 / p, one to a node that has an edge to the previous one 1, and any other
  // 1 / q.
  double p, q;
  uint64_t seed;

  OPWHEEL_PORTABLE bool is_biased() const { return p != 1 || q != 1; }
};
using Walks = WalksOf<int64_t>;

// `nodes` is [count, length + 1] and `edges` [count, length]. A walk stays at a node that has no
// edge, and records the edge -1.
//
// Walks may touch a tiny part of a huge graph, so unlike other kernels this one does not trust
// rowptr and col. It checks what it reads, and gives false at a fault.
bool random_walk(const Walks& walks, int64_t* nodes, int64_t* edges);
// On the CPU alone, so that such a graph need not be converted for a few walks.
bool random_walk_on_int32(const WalksOf<int32_t>& walks, int64_t* nodes, int64_t* edges);

}  // namespace opwheel::kernels

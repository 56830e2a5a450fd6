// Message passing along edges in any order, with no tensor of edges by features.
//
// Note [Terms of an edge]
// An edge joins its own node to another, and has a term for each channel of each head. Summed over
// a node's edges, the terms give a row of features. Summed over the channels, they give a score.
// Each of the two sums is the other's gradient, so two kernels serve every op of this family.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

// Edge e joins node own[e] to node other[e]. The row of a node is [heads, channels].
struct Edges {
  const int64_t *own, *other;
  int64_t count, own_nodes, other_nodes, heads, channels;
  bool is_sorted;  // by `own`
};

enum class Term {
  Other,       // other
  Activation,  // leaky_relu(own + other)
  Slope,       // att times the slope of that
  Tie,         // shares where weight * own is other, and else 0 times that
};

// All are float32 or float64, and those that the term does not name may be null.
struct EdgeOperands {
  Term term;
  DType dtype;
  const void *own, *other;       // a row for each node
  const void* weight = nullptr;  // [count, heads]; without it, ones
  const void* att = nullptr;     // one row
  double negative_slope = 0;
  const void* shares = nullptr;  // like `other`
};

// For each own node, the sum of weight * term over its edges.
void sum_into_nodes(const Edges& edges, const EdgeOperands& operands, void* out);

// The same over all edges, as one row.
void sum_over_edges(const Edges& edges, const EdgeOperands& operands, void* out);

// For each edge and head, the sum of own * term over the channels. An Activation has att for own.
void sum_over_channels(const Edges& edges, const EdgeOperands& operands, void* out);

// For each own node, the extreme of weight * other over its edges, or 0 if it has none. NaN wins.
struct Extremes {
  bool largest;
  void* out;
  // With `out_grad`, `shares` gets what each of the edges that tie has of it: see share_of.
  const void* out_grad = nullptr;
  void* shares = nullptr;
};
void extremes_of_nodes(const Edges& edges, const EdgeOperands& operands, const Extremes& extremes);

// In these, the edges are sorted, and those of node i are [ptr[i], ptr[i + 1]).
template <Isa>
void sum_node_range(const Edges& edges, const int64_t* ptr, const EdgeOperands& operands, void* out,
                    int64_t first_node, int64_t last_node);
template <Isa>
void extremes_of_node_range(const Edges& edges, const int64_t* ptr, const EdgeOperands& operands,
                            const Extremes& extremes, int64_t first_node, int64_t last_node);

template <Isa>
void sum_edge_range(const Edges& edges, const EdgeOperands& operands, void* out, int64_t first_edge,
                    int64_t last_edge);

}  // namespace opwheel::kernels

// The samplers that take several hops. A graph of one type of node has one relation.
#pragma once

#include "kernels/sampling/picks.h"

namespace opwheel::kernels::sampling {

// Edges whose rows are the nodes of a set from `first_row` on.
struct Piece {
  int64_t first_row;
  Picks picks;
};

struct Sample {
  std::vector<NodeSet> nodes;             // by type
  std::vector<std::vector<Piece>> edges;  // by relation
  std::vector<std::vector<int64_t>> nodes_per_hop{};
};

// For each type or relation, a count for each hop.
struct Counts {
  const int64_t* values;
  int64_t hops;

  int64_t of(int64_t number, int64_t hop) const { return values[number * hops + hop]; }
};

struct NeighborPlan {
  Counts counts;  // by relation
  Replace replace;
  Temporal temporal;
  bool is_disjoint, is_induced;
  // With times: the latest that each seed's subgraph may hold. Seeds count through the types.
  std::vector<int64_t> time_of_seed;
};

// `seeds` is by type. Each relation gets a piece for each hop, or one in all if induced.
Sample sample_neighbors(const std::vector<Relation>& relations,
                        std::vector<std::vector<int64_t>> seeds, const NeighborPlan& plan,
                        Streams streams);

// As in "Heterogeneous Graph Transformer" (Hu et al., 2020). `counts` is by type.
Sample sample_by_budget(const std::vector<Relation>& relations,
                        std::vector<std::vector<int64_t>> seeds, Counts counts, Streams streams);

// A subgraph around each root, with its nodes in rising order and all edges between them.
struct EgoGraphs {
  NodeSet nodes;
  Picks edges;
  std::vector<int64_t> pointers, roots;  // places among the nodes
};

EgoGraphs sample_ego_graphs(const Relation& relation, const std::vector<int64_t>& roots,
                            int64_t depth, const Rule& rule, Streams streams);

}  // namespace opwheel::kernels::sampling

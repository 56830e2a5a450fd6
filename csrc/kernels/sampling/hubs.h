// In a disjoint set a hub may stand in every batch. Then each batch looks its few nodes up in a
// sorted copy of the hub's row, and not the row's many targets in the set.
#pragma once

#include <utility>

#include "kernels/sampling/node_set.h"

namespace opwheel::kernels::sampling {

using Pairs = std::vector<std::pair<int64_t, int64_t>>;

class Hubs {
 public:
  // `rows` are those of a frontier's nodes.
  Hubs(const Relation& relation, const Span* rows, int64_t count, const NodeSet& set);

  // Gives false if the row is better read whole. Else `found` gets, in order, the edges that lead
  // into the batch, with their targets' places.
  bool look_up(Span row, int64_t batch, Pairs& found) const;

 private:
  const NodeSet& set_;
  Pairs rows_;                 // sorted: the first edge and the count
  std::vector<Pairs> sorted_;  // for each of those: targets and edges
  Pairs members_;              // sorted: batches and nodes
};

}  // namespace opwheel::kernels::sampling

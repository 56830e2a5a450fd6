#include <algorithm>
#include <numeric>

#include "kernels/common/parallel.h"
#include "kernels/sampling/samplers.h"

namespace opwheel::kernels::sampling {
namespace {

NodeSet reach(const Relation& relation, const std::vector<int64_t>& roots, int64_t depth,
              const Rule& rule, Streams& streams) {
  std::vector<int64_t> batches(roots.size());
  std::iota(batches.begin(), batches.end(), 0);
  NodeSet reached(roots, NodeSet::Repeats::First, std::move(batches));
  for (int64_t hop = 0, first = 0; hop < depth && first < reached.size(); ++hop) {
    const Frontier frontier = reached.between(first, reached.size());
    first = reached.size();
    Picks picks = pick(relation, frontier, rule, streams);
    add_targets(picks, frontier, reached);
  }
  return reached;
}

// By batch, and within each by id. `pointers` has a zero for each batch, and one more.
NodeSet in_order(const NodeSet& set, std::vector<int64_t>& pointers) {
  const int64_t batch_count = pointers.size() - 1;
  for (const int64_t batch : set.batches()) ++pointers[batch + 1];
  std::partial_sum(pointers.begin(), pointers.end(), pointers.begin());
  std::vector<int64_t> nodes(set.size()), batches(set.size()), next = pointers;
  for (int64_t i = 0; i < set.size(); ++i) nodes[next[set.batches()[i]]++] = set.nodes()[i];
  const int64_t cost = 8 * set.size() / std::max<int64_t>(batch_count, 1);
  parallel_for(batch_count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t batch = begin; batch < end; ++batch) {
      std::sort(nodes.begin() + pointers[batch], nodes.begin() + pointers[batch + 1]);
      std::fill(batches.begin() + pointers[batch], batches.begin() + pointers[batch + 1], batch);
    }
  });
  return NodeSet(std::move(nodes), NodeSet::Repeats::First, std::move(batches));
}

}  // namespace

EgoGraphs sample_ego_graphs(const Relation& relation, const std::vector<int64_t>& roots,
                            int64_t depth, const Rule& rule, Streams streams) {
  std::vector<int64_t> pointers(roots.size() + 1), places(roots.size());
  NodeSet nodes = in_order(reach(relation, roots, depth, rule, streams), pointers);
  Picks edges = pick_within(relation, nodes.between(0, nodes.size()), nodes);
  for (size_t i = 0; i < roots.size(); ++i) places[i] = nodes.find(roots[i], i);
  return {std::move(nodes), std::move(edges), std::move(pointers), std::move(places)};
}

}  // namespace opwheel::kernels::sampling

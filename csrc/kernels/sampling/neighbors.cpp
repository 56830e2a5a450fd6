#include <numeric>

#include "kernels/sampling/samplers.h"

namespace opwheel::kernels::sampling {

Sample sample_neighbors(const std::vector<Relation>& relations,
                        std::vector<std::vector<int64_t>> seeds, const NeighborPlan& plan,
                        Streams streams) {
  Sample sample{{}, std::vector<std::vector<Piece>>(relations.size())};
  std::vector<Span> frontiers;
  int64_t batch_count = 0;
  for (std::vector<int64_t>& first : seeds) {
    const int64_t count = first.size();
    std::optional<std::vector<int64_t>> batches;
    if (plan.is_disjoint) {
      batches.emplace(count);
      std::iota(batches->begin(), batches->end(), batch_count);
    }
    batch_count += count;
    frontiers.push_back({0, count});
    sample.nodes_per_hop.push_back({count});
    sample.nodes.emplace_back(std::move(first), NodeSet::Repeats::First, std::move(batches));
  }

  const int64_t* const times = plan.time_of_seed.data();
  for (int64_t hop = 0; hop < plan.counts.hops; ++hop) {
    for (const Relation& relation : relations) {
      const auto [first, count] = frontiers[relation.source];
      const Frontier frontier = sample.nodes[relation.source].between(first, first + count, times);
      const Rule rule{plan.counts.of(relation.number, hop), plan.replace, plan.temporal};
      Picks picks = pick(relation, frontier, rule, streams);
      add_targets(picks, frontier, sample.nodes[relation.target]);
      if (!plan.is_induced) sample.edges[relation.number].push_back({first, std::move(picks)});
    }
    for (size_t type = 0; type < frontiers.size(); ++type) {
      const int64_t first = frontiers[type].first + frontiers[type].count;
      frontiers[type] = {first, sample.nodes[type].size() - first};
      sample.nodes_per_hop[type].push_back(frontiers[type].count);
    }
  }

  if (!plan.is_induced) return sample;
  for (const Relation& relation : relations) {
    const NodeSet& sources = sample.nodes[relation.source];
    const Frontier all = sources.between(0, sources.size(), times);
    sample.edges[relation.number].push_back(
        {0, pick_within(relation, all, sample.nodes[relation.target])});
  }
  return sample;
}

}  // namespace opwheel::kernels::sampling

#include <algorithm>
#include <numeric>

#include "kernels/sampling/chooser.h"
#include "kernels/sampling/samplers.h"

namespace opwheel::kernels::sampling {
namespace {

// A node with more edges acts through a sample of them, as in torch_sparse.
constexpr Rule kEdgesOfANode{50};

// The nodes of one type that could join the sample, each with its share of its neighbours' edges.
class Budget {
 public:
  explicit Budget(const std::vector<int64_t>& seeds)
      : known_(seeds, NodeSet::Repeats::First), shares_(seeds.size(), kSampled) {}

  void add(Picks picks) {
    known_.add(picks.targets.get(), nullptr, picks.count());
    shares_.resize(known_.size());
    for (int64_t i = 0; i < picks.rows(); ++i) {
      const int64_t first = picks.offsets[i], end = picks.offsets[i + 1];
      for (int64_t at = first; at < end; ++at) shares_[picks.targets[at]] += 1.0 / (end - first);
    }
  }

  // By the squares of the shares.
  std::vector<int64_t> take(int64_t count, Random random) {
    std::vector<int64_t> places;
    Weights weights;
    for (int64_t place = 0; place < known_.size(); ++place) {
      if (shares_[place] == kSampled) continue;
      places.push_back(place);
      weights.values.push_back(shares_[place] * shares_[place]);
    }
    const int64_t candidates = places.size();
    std::vector<int64_t> taken(count < 0 ? candidates : std::min(count, candidates));
    std::iota(taken.begin(), taken.end(), 0);
    if (taken.size() < places.size()) {
      weights.sum_up();
      Chooser().weighted(weights, count, false, random, taken.data());
    }
    for (int64_t& each : taken) {
      shares_[places[each]] = kSampled;
      each = known_.nodes()[places[each]];
    }
    return taken;
  }

 private:
  // Adding leaves it as it is.
  static constexpr double kSampled = -std::numeric_limits<double>::infinity();

  NodeSet known_;
  std::vector<double> shares_;
};

void keep_within(Picks& picks, const NodeSet& set) {
  int64_t kept = 0;
  for (int64_t i = 0, at = 0; i < picks.rows(); picks.offsets[++i] = kept) {
    for (; at < picks.offsets[i + 1]; ++at) {
      picks.edges[kept] = picks.edges[at];
      picks.targets[kept] = set.find(picks.targets[at], 0);
      kept += picks.targets[kept] >= 0;
    }
  }
}

}  // namespace

Sample sample_by_budget(const std::vector<Relation>& relations,
                        std::vector<std::vector<int64_t>> seeds, Counts counts, Streams streams) {
  Sample sample;
  std::vector<Budget> budgets;
  for (std::vector<int64_t>& first : seeds) {
    budgets.emplace_back(first);
    sample.nodes.emplace_back(std::move(first), NodeSet::Repeats::Last);
  }
  std::vector<int64_t> expanded(seeds.size());
  for (int64_t hop = 0; hop < counts.hops; ++hop) {
    for (const Relation& relation : relations) {
      const NodeSet& sources = sample.nodes[relation.source];
      const Frontier newest = sources.between(expanded[relation.source], sources.size());
      budgets[relation.target].add(pick(relation, newest, kEdgesOfANode, streams));
    }
    for (size_t type = 0; type < seeds.size(); ++type) {
      expanded[type] = sample.nodes[type].size();
      std::vector<int64_t> taken =
          budgets[type].take(counts.of(type, hop), Random(streams.seed, streams.used++));
      sample.nodes[type].add(taken.data(), nullptr, taken.size());
    }
  }
  for (const Relation& relation : relations) {
    const NodeSet& sources = sample.nodes[relation.source];
    Picks picks = pick(relation, sources.between(0, sources.size()), kEdgesOfANode, streams);
    keep_within(picks, sample.nodes[relation.target]);
    sample.edges.emplace_back().push_back({0, std::move(picks)});
  }
  return sample;
}

}  // namespace opwheel::kernels::sampling

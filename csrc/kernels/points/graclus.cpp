#include "kernels/points/graclus.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/common/random.h"

namespace opwheel::kernels {

void graclus(const Graph& graph, uint64_t seed, int64_t* cluster) {
  const auto [rowptr, col, weight, nodes, edges] = graph;
  std::vector<int64_t> order(nodes);
  std::iota(order.begin(), order.end(), 0);
  Random random(seed, 0);
  for (int64_t i = nodes - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);

  // A byte a node stays in the cache, where the clusters would not.
  std::vector<char> is_taken(nodes);
  constexpr int64_t kAhead = 8;
  for (int64_t i = 0; i < nodes; ++i) {
    if (i + 2 * kAhead < nodes) {
      __builtin_prefetch(rowptr + order[i + 2 * kAhead]);
      __builtin_prefetch(col + rowptr[order[i + kAhead]]);
      if (weight.values)
        __builtin_prefetch(static_cast<const int64_t*>(weight.values) + rowptr[order[i + kAhead]]);
    }
    const int64_t node = order[i];
    if (is_taken[node]) continue;
    is_taken[node] = true;
    int64_t partner = node;
    int64_t heaviest = 0;
    for (int64_t edge = rowptr[node]; edge < rowptr[node + 1]; ++edge) {
      if (is_taken[col[edge]] || (weight.values && weight.rank(edge) < heaviest)) continue;
      partner = col[edge];
      if (!weight.values) break;
      heaviest = weight.rank(edge);
    }
    is_taken[partner] = true;
    cluster[node] = cluster[partner] = std::min(node, partner);
  }
}

}  // namespace opwheel::kernels

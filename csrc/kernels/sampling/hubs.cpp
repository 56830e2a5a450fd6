#include "kernels/sampling/hubs.h"

#include <algorithm>

namespace opwheel::kernels::sampling {
namespace {

// A sort costs about as much as this many passes, and a search as reading this many edges.
constexpr int64_t kPassesInSort = 64, kEdgesInSearch = 64, kLongRow = 8 * kEdgesInSearch;

// The first pair whose first member is at least `key`.
[[gnu::noinline]] Pairs::const_iterator first_from(const Pairs& sorted, int64_t key) {
  return std::partition_point(sorted.begin(), sorted.end(),
                              [key](const auto& pair) { return pair.first < key; });
}

}  // namespace

Hubs::Hubs(const Relation& relation, const Span* rows, int64_t count, const NodeSet& set)
    : set_(set) {
  Pairs long_rows;
  for (int64_t i = 0; set.is_disjoint() && i < count; ++i) {
    if (rows[i].count >= kLongRow) long_rows.push_back({rows[i].first, rows[i].count});
  }
  std::sort(long_rows.begin(), long_rows.end());
  for (size_t i = kPassesInSort; i < long_rows.size(); ++i) {
    const bool is_new = rows_.empty() || rows_.back() != long_rows[i];
    if (is_new && long_rows[i] == long_rows[i - kPassesInSort]) rows_.push_back({long_rows[i]});
  }
  if (rows_.empty()) return;
  sorted_.resize(rows_.size());
  for (size_t hub = 0; hub < rows_.size(); ++hub) {
    const auto [first, length] = rows_[hub];
    for (int64_t edge = first; edge < first + length; ++edge) {
      sorted_[hub].push_back({relation.target_of(edge), edge});
    }
    std::sort(sorted_[hub].begin(), sorted_[hub].end());
  }
  for (int64_t i = 0; i < set.size(); ++i) members_.push_back({set.batches()[i], set.nodes()[i]});
  std::sort(members_.begin(), members_.end());
  members_.erase(std::unique(members_.begin(), members_.end()), members_.end());
}

bool Hubs::look_up(Span row, int64_t batch, Pairs& found) const {
  if (row.count < kLongRow) return false;
  const auto hub = first_from(rows_, row.first);
  if (hub == rows_.end() || *hub != std::pair(row.first, row.count)) return false;
  const auto first = first_from(members_, batch), last = first_from(members_, batch + 1);
  if ((last - first) * kEdgesInSearch > row.count) return false;
  const Pairs& sorted = sorted_[hub - rows_.begin()];
  found.clear();
  for (auto member = first; member != last; ++member) {
    const int64_t node = member->second;
    for (auto at = first_from(sorted, node); at != sorted.end() && at->first == node; ++at) {
      found.push_back({at->second, set_.find(node, batch)});
    }
  }
  std::sort(found.begin(), found.end());
  return true;
}

}  // namespace opwheel::kernels::sampling

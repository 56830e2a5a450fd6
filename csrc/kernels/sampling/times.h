// Which of a node's edges are early enough.
#pragma once

#include <vector>

#include "kernels/sampling/graph.h"

namespace opwheel::kernels::sampling {

constexpr int64_t kShortRow = 32;

// The start of a row that is sorted by time. A short row is checked whole, and a long one wherever
// the search reads it.
inline Span edges_until(const Relation& relation, int64_t node, Span row, int64_t limit) {
  // The first edge that is too late is in [low, high], and the times there are within these two.
  int64_t low = 0, high = row.count, earliest = INT64_MIN, latest = INT64_MAX;
  const auto read = [&](int64_t i) {
    const int64_t time = relation.time_of(row.first + i);
    if (time < earliest || time > latest) relation.fail(Fault::Kind::UnsortedTimes, node);
    return time;
  };
  if (row.count <= kShortRow) {
    for (int64_t i = 0; i < row.count; ++i) {
      earliest = read(i);
      low += earliest <= limit;
    }
    return {row.first, low};
  }
  earliest = read(0);
  latest = read(row.count - 1);
  while (low < high) {
    const int64_t middle = low + (high - low) / 2, time = read(middle);
    if (time <= limit) {
      low = middle + 1, earliest = time;
    } else {
      high = middle, latest = time;
    }
  }
  return {row.first, low};
}

// The same for a row in any order, which must be read whole.
inline void list_edges_until(const Relation& relation, Span row, int64_t limit,
                             std::vector<int64_t>& edges) {
  edges.clear();
  for (int64_t edge = row.first; edge < row.first + row.count; ++edge) {
    if (relation.time_of(edge) <= limit) edges.push_back(edge);
  }
}

}  // namespace opwheel::kernels::sampling

// Chooses the steps of a random walk.
#pragma once

#include <algorithm>

#include "kernels/common/random.h"
#include "kernels/points/random_walk.h"

namespace opwheel::kernels {

// `contains(first, last, node)` tells whether a row of col holds the node. At a fault in the
// graph this takes note, and carries on with values that are safe to use.
template <class Contains, class Index = int64_t>
class Stepper {
 public:
  OPWHEEL_PORTABLE explicit Stepper(const WalksOf<Index>& walks, Contains contains = {})
      : walks_(walks), contains_(contains) {
    // Scaled so that the largest is 1.
    const double smallest = std::min(std::min(walks.p, walks.q), 1.0);
    back_ = smallest / walks.p;
    near_ = smallest;
    far_ = smallest / walks.q;
  }

  OPWHEEL_PORTABLE bool met_fault() const { return met_fault_; }

  // The edge that a walk takes from `node`, or -1. `previous` is -1 at the first step.
  OPWHEEL_PORTABLE int64_t choose(int64_t walk, int64_t step, int64_t previous, int64_t node) {
    Random random(walks_.seed, walk * walks_.length + step);
    const auto [first, last] = edges_of(node);
    if (first == last) return -1;
    const bool is_biased = previous >= 0 && last - first > 1 && walks_.is_biased();
    if (!is_biased) return first + random.below(last - first);

    // Rejection is quick, unless all weights are tiny. Then weighing each edge is.
    for (int64_t tries = last - first; tries > 0; --tries) {
      const int64_t edge = first + random.below(last - first), next = target(edge);
      const double draw = random.uniform();
      if (next != previous && draw >= near_ && draw >= far_) continue;
      if (next != previous && draw < near_ && draw < far_) return edge;
      if (draw < weight(previous, next)) return edge;
    }
    double total = 0;
    int64_t chosen = first + random.below(last - first);  // for when all weigh 0
    for (int64_t edge = first; edge < last; ++edge) {
      const double own = weight(previous, target(edge));
      total += own;
      if (random.uniform() * total < own) chosen = edge;
    }
    return chosen;
  }

  OPWHEEL_PORTABLE int64_t target(int64_t edge) {
    const int64_t node = walks_.col[edge];
    if (node >= 0 && node < walks_.nodes) return node;
    met_fault_ = true;
    return 0;
  }

 private:
  struct Edges {
    int64_t first, last;
  };

  OPWHEEL_PORTABLE Edges edges_of(int64_t node) {
    const int64_t first = walks_.rowptr[node], last = walks_.rowptr[node + 1];
    if (first >= 0 && first <= last && last <= walks_.edges) return {first, last};
    met_fault_ = true;
    return {0, 0};
  }

  OPWHEEL_PORTABLE double weight(int64_t previous, int64_t next) {
    if (next == previous) return back_;
    const auto [first, last] = edges_of(next);
    if (contains_(walks_.col + first, walks_.col + last, previous)) return near_;
    return far_;
  }

  WalksOf<Index> walks_;
  Contains contains_;
  double back_, near_, far_;
  bool met_fault_ = false;
};

}  // namespace opwheel::kernels

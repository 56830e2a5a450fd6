#include "kernels/points/random_walk.h"

#include <algorithm>

#include "kernels/common/parallel.h"
#include "kernels/common/random.h"

namespace opwheel::kernels {
namespace {

struct BadGraph {};

class Stepper {
 public:
  explicit Stepper(const Walks& walks) : walks_(walks) {
    // Scaled so that the largest is 1.
    const double smallest = std::min({walks.p, walks.q, 1.0});
    back_ = smallest / walks.p;
    near_ = smallest;
    far_ = smallest / walks.q;
  }

  // The edge to take from `node`, or -1. `previous` is -1 at the first step.
  int64_t choose(int64_t previous, int64_t node, Random& random) const {
    const auto [first, last] = edges_of(node);
    if (first == last) return -1;
    const bool is_biased = previous >= 0 && last - first > 1 && (walks_.p != 1 || walks_.q != 1);
    if (!is_biased) return first + random.below(last - first);

    // Rejection is quick, unless all weights are tiny. Then weighing each edge is.
    for (int64_t tries = last - first; tries > 0; --tries) {
      const int64_t edge = first + random.below(last - first), next = target(edge);
      const double draw = random.uniform();
      if (next != previous && draw >= std::max(near_, far_)) continue;
      if (next != previous && draw < std::min(near_, far_)) return edge;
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

  int64_t target(int64_t edge) const {
    const int64_t node = walks_.col[edge];
    if (node < 0 || node >= walks_.nodes) throw BadGraph{};
    return node;
  }

 private:
  std::pair<int64_t, int64_t> edges_of(int64_t node) const {
    const int64_t first = walks_.rowptr[node], last = walks_.rowptr[node + 1];
    if (first < 0 || first > last || last > walks_.edges) throw BadGraph{};
    return {first, last};
  }

  double weight(int64_t previous, int64_t next) const {
    if (next == previous) return back_;
    const auto [first, last] = edges_of(next);
    return std::find(walks_.col + first, walks_.col + last, previous) != walks_.col + last ? near_
                                                                                           : far_;
  }

  const Walks& walks_;
  double back_, near_, far_;
};

// Walks take their steps in turn, so that their cache misses overlap.
void walk_together(const Walks& walks, int64_t first, int64_t count, int64_t* nodes,
                   int64_t* edges) {
  const Stepper stepper(walks);
  const int64_t length = walks.length;
  for (int64_t walk = first; walk < first + count; ++walk)
    nodes[walk * (length + 1)] = walks.start[walk];
  for (int64_t step = 0; step < length; ++step) {
    for (int64_t walk = first; walk < first + count; ++walk) {
      const int64_t* here = nodes + walk * (length + 1) + step;
      Random random(walks.seed, walk * length + step);
      const int64_t edge = edges[walk * length + step] =
          stepper.choose(step ? here[-1] : -1, *here, random);
      if (edge >= 0) __builtin_prefetch(walks.col + edge);
    }
    for (int64_t walk = first; walk < first + count; ++walk) {
      int64_t* here = nodes + walk * (length + 1) + step;
      const int64_t edge = edges[walk * length + step];
      here[1] = edge < 0 ? *here : stepper.target(edge);
      __builtin_prefetch(walks.rowptr + here[1]);
    }
  }
}

}  // namespace

bool random_walk(const Walks& walks, int64_t* nodes, int64_t* edges) {
  constexpr int64_t kTogether = 32;
  try {
    parallel_for(walks.count, 16 * walks.length, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kTogether) {
        walk_together(walks, first, std::min(kTogether, end - first), nodes, edges);
      }
    });
  } catch (const BadGraph&) {
    return false;
  }
  return true;
}

}  // namespace opwheel::kernels

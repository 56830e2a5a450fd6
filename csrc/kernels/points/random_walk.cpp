#include "kernels/points/random_walk.h"

#include <algorithm>
#include <atomic>

#include "kernels/common/parallel.h"
#include "kernels/points/stepper.h"

namespace opwheel::kernels {
namespace {

struct Contains {
  template <class Index>
  bool operator()(const Index* first, const Index* last, int64_t node) const {
    return std::find(first, last, node) != last;
  }
};

// Walks take their steps in turn, so that their cache misses overlap. Gives false at a fault.
template <class Index>
bool walk_together(const WalksOf<Index>& walks, int64_t first, int64_t count, int64_t* nodes,
                   int64_t* edges) {
  Stepper<Contains, Index> stepper(walks);
  const int64_t length = walks.length;
  for (int64_t walk = first; walk < first + count; ++walk)
    nodes[walk * (length + 1)] = walks.start[walk];
  for (int64_t step = 0; step < length; ++step) {
    for (int64_t walk = first; walk < first + count; ++walk) {
      const int64_t* here = nodes + walk * (length + 1) + step;
      const int64_t edge = edges[walk * length + step] =
          stepper.choose(walk, step, step ? here[-1] : -1, *here);
      if (edge >= 0) __builtin_prefetch(walks.col + edge);
    }
    for (int64_t walk = first; walk < first + count; ++walk) {
      int64_t* here = nodes + walk * (length + 1) + step;
      const int64_t edge = edges[walk * length + step];
      here[1] = edge < 0 ? *here : stepper.target(edge);
      __builtin_prefetch(walks.rowptr + here[1]);
    }
  }
  return !stepper.met_fault();
}

template <class Index>
bool walk_all(const WalksOf<Index>& walks, int64_t* nodes, int64_t* edges) {
  constexpr int64_t kTogether = 32;
  std::atomic<bool> is_sound{true};
  parallel_for(walks.count, 16 * walks.length, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end && is_sound; first += kTogether) {
      if (!walk_together(walks, first, std::min(kTogether, end - first), nodes, edges))
        is_sound = false;
    }
  });
  return is_sound;
}

}  // namespace

bool random_walk(const Walks& walks, int64_t* nodes, int64_t* edges) {
  return walk_all(walks, nodes, edges);
}

bool random_walk_on_int32(const WalksOf<int32_t>& walks, int64_t* nodes, int64_t* edges) {
  return walk_all(walks, nodes, edges);
}

}  // namespace opwheel::kernels

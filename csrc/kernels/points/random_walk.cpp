#include "kernels/points/random_walk.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/points/stepper.h"

namespace opwheel::kernels {
namespace {

// Tells whether a row of col holds a node. A long row that is asked often gets a sorted copy, which
// all threads share.
template <class Index>
class RowFinder {
 public:
  bool contains(const Index* first, const Index* last, int64_t node) {
    constexpr int64_t kLongRow = 1024;
    const int64_t* const sorted = last - first < kLongRow ? nullptr : sorted_copy(first, last);
    if (sorted) return std::binary_search(sorted, sorted + (last - first), node);
    return std::find(first, last, node) != last;
  }

 private:
  struct Row {
    int64_t size, passes;
    Scratch<int64_t> sorted;
  };

  [[gnu::noinline]] const int64_t* sorted_copy(const Index* first, const Index* last) {
    // About what a sort costs.
    constexpr int64_t kMostPasses = 64;
    // Among many threads, a pass over a shorter row is quicker than the wait.
    constexpr int64_t kWorthWaiting = 1 << 15;
    std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
    if (!lock && last - first < kWorthWaiting) return nullptr;
    if (!lock) lock.lock();
    Row& row = rows_.try_emplace(first, Row{last - first, 0, nullptr}).first->second;
    // In a faulty graph, two rows may start together.
    if (row.size != last - first) return nullptr;
    if (++row.passes != kMostPasses) return row.sorted.get();
    lock.unlock();
    auto sorted = scratch<int64_t>(last - first);
    std::sort(sorted.get(), std::copy(first, last, sorted.get()));
    lock.lock();
    return (row.sorted = std::move(sorted)).get();
  }

  std::mutex mutex_;
  std::unordered_map<const void*, Row> rows_;
};

// Walks take their steps in turn, so that their cache misses overlap. Gives false at a fault.
template <class Index>
bool walk_together(const WalksOf<Index>& walks, RowFinder<Index>& finder, int64_t first,
                   int64_t count, int64_t* nodes, int64_t* edges) {
  const auto contains = [&](const Index* from, const Index* to, int64_t node) {
    return finder.contains(from, to, node);
  };
  Stepper<decltype(contains), Index> stepper(walks, contains);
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
  RowFinder<Index> finder;
  parallel_for(walks.count, 16 * walks.length, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end && is_sound; first += kTogether) {
      if (!walk_together(walks, finder, first, std::min(kTogether, end - first), nodes, edges))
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

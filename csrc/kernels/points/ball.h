// The fast search: take every source within a bound, and then rank them all at once. Few of its
// branches depend on the points, where a shortlist mispredicts one for each source that it takes.
#pragma once

#include "kernels/common/compress.h"
#include "kernels/points/distances.h"

namespace opwheel::kernels {
namespace {

// Ranking takes time in the square of the count.
constexpr int kMostRanked = 256;
// Beyond its capacity, a ball writes and reads whole vectors.
constexpr int kSpareInBall = 3 * kBlockSize;

// Lists the places of a tree that are within a bound of a query.
template <class T>
struct Ball {
  const TreeView& tree;
  const T* query;
  T bound;
  int64_t capacity;
  int32_t* places;
  T* distances;  // optional
  int64_t count = 0;

  // Gives false if it holds too many, or at the end of the credit.
  bool fill(int64_t& credit) {
    if (tree.height > 1) return add_boxes(tree.height - 1, 0, credit);
    return add_points(0, (1u << tree.levels[0].blocks) - 1, credit);
  }

 private:
  [[gnu::noinline]] bool add_boxes(int level, int64_t block, int64_t& credit) {
    if (--credit < 0) return false;
    unsigned near = distances_in(tree, level, block, query).at_most(bound);
    if (level == 1) return add_points(block * kBlockSize, near, credit);
    for (; near; near &= near - 1) {
      if (!add_boxes(level - 1, block * kBlockSize + __builtin_ctz(near), credit)) return false;
    }
    return true;
  }

  // Of the blocks first + i, for each bit i.
  [[gnu::noinline]] bool add_points(int64_t first, unsigned blocks, int64_t& credit) {
    constexpr int N = kLanes<T>, U = Distances<T>::U;
    const Ball ball = *this;
    // All distances come first, so that their loads need not wait for stores of unknown address.
    Vec<T, N> found[kBlockSize * U];
    int32_t starts[kBlockSize];
    int met = 0;
    for (; blocks; blocks &= blocks - 1, ++met) {
      const int64_t block = first + __builtin_ctz(blocks);
      const Distances<T> some = distances_in(ball.tree, 0, block, ball.query);
      for (int u = 0; u < U; ++u) found[met * U + u] = some.parts[u];
      starts[met] = static_cast<int32_t>(block * kBlockSize);
    }
    int64_t held = count;
    for (int i = 0; i < met && held <= ball.capacity; ++i) {
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) {
        const unsigned within = bits_of(found[i * U + u] <= ball.bound);
        if (ball.distances) append_lanes<T>(within, found[i * U + u], ball.distances + held);
        held += append_numbers(within, starts[i] + u * N, ball.places + held);
      }
    }
    count = held, credit -= met;
    return held <= ball.capacity;
  }
};

// by_rank[r] gets the item that r others come before. `precedes(other, first)` tells whether item
// `other` comes before each of a vector of items.
template <class Key, class Precedes>
[[gnu::always_inline]] inline void rank_all(int count, const Precedes& precedes, int16_t* by_rank) {
  constexpr int N = kLanes<Key>, U = 2;
  for (int first = 0; first < count; first += U * N) {
    Vec<Key, N> rank[U] = {};
    for (int other = 0; other < count; ++other) {
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) rank[u] -= precedes(other, first + u * N);
    }
    Key ranks[U * N];
    OPWHEEL_UNROLL
    for (int u = 0; u < U; ++u) store<N>(ranks + u * N, rank[u]);
    for (int i = first; i < min(first + U * N, count); ++i) by_rank[ranks[i - first]] = i;
  }
}

}  // namespace
}  // namespace opwheel::kernels

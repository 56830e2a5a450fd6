// The fast search: take every source within a bound, and then rank them all at once. Few of its
// branches depend on the points, where a shortlist mispredicts one for each source that it takes.
#pragma once

#include "kernels/points/distances.h"

namespace opwheel::kernels {
namespace {

template <class T>
class Ball {
 public:
  // Ranking takes time in the square of the count.
  static constexpr int kCapacity = 256;

  // Gives false if the ball holds too many. The tree has at most INT32_MAX points.
  bool fill(const TreeView& tree, const T* query, T bound, int64_t ignored_id) {
    int32_t lists[2][kCapacity + kGroupSize];
    int32_t *blocks = lists[0], *below = lists[1];
    const int64_t top = tree.levels[tree.height - 1].blocks;
    if (top > kCapacity) return false;
    int block_count = static_cast<int>(top);
    for (int i = 0; i < block_count; ++i) blocks[i] = i;
    for (int level = tree.height - 1; level > 0; --level, std::swap(blocks, below)) {
      int count = 0;
      const auto add = [&](int64_t place, T) { below[count++] = static_cast<int32_t>(place); };
      if (!for_each_within(tree, level, blocks, block_count, query, bound, count, add))
        return false;
      block_count = count;
    }

    const int64_t* const ids = tree.levels[0].ids;
    const int64_t origin = origin_ = ids[0];
    int count = 0;
    const auto add = [&](int64_t place, T distance) {
      distances_[count] = bit_cast<Key>(distance);
      ids_[count] = static_cast<Key>(ids[place] - origin);
      count += ids[place] != ignored_id;
    };
    const bool fits = for_each_within(tree, 0, blocks, block_count, query, bound, count, add);
    count_ = count;
    return fits;
  }

  int count() const { return count_; }

  // Leaves the order to the ids.
  void forget_distances() { __builtin_memset(distances_, 0, count_ * sizeof(Key)); }

  // Writes the first `wanted` ids, nearest first and lowest among equals, and gives the distance of
  // the last. `wanted` is at most count().
  T write_best(int wanted, int64_t* ids) const {
    constexpr int N = kLanes<T>, U = 2;
    int16_t by_rank[kCapacity];
    for (int first = 0; first < count_; first += U * N) {
      Vec<Key, N> distance[U], id[U], rank[U] = {};
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) {
        distance[u] = load<N>(distances_ + first + u * N);
        id[u] = load<N>(ids_ + first + u * N);
      }
      for (int other = 0; other < count_; ++other) {
        // A comparison gives -1 where it holds, so a lower id makes up for an equal distance.
        OPWHEEL_UNROLL
        for (int u = 0; u < U; ++u) {
          rank[u] -= distances_[other] + (ids_[other] < id[u]) < distance[u];
        }
      }
      Key ranks[U * N];
      OPWHEEL_UNROLL
      for (int u = 0; u < U; ++u) store<N>(ranks + u * N, rank[u]);
      for (int i = first; i < min(first + U * N, count_); ++i) by_rank[ranks[i - first]] = i;
    }
    for (int i = 0; i < wanted; ++i) ids[i] = origin_ + ids_[by_rank[i]];
    return wanted == 0 ? 0 : bit_cast<T>(distances_[by_rank[wanted - 1]]);
  }

 private:
  // Distances are not negative, so their bits order as they do.
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  // The places of this many blocks fill a word, and so share one loop.
  static constexpr int kGroupBlocks = 4, kGroupSize = kGroupBlocks * kBlockSize;

  // Calls `add(place, distance)` for the places of `blocks` that are within the bound. Stops, and
  // gives false, once that has brought `count` past the capacity.
  template <class Add>
  [[gnu::always_inline]] static bool for_each_within(const TreeView& tree, int level,
                                                     const int32_t* blocks, int block_count,
                                                     const T* query, T bound, const int& count,
                                                     const Add& add) {
    constexpr int N = kLanes<T>;
    for (int first = 0; first < block_count && count <= kCapacity; first += kGroupBlocks) {
      T distances[kGroupSize];
      uint64_t within = 0;
      for (int i = 0; i < min(kGroupBlocks, block_count - first); ++i) {
        const Distances<T> found = distances_in(tree, level, blocks[first + i], query);
        within |= uint64_t{found.at_most(bound)} << (i * kBlockSize);
        OPWHEEL_UNROLL
        for (int u = 0; u < Distances<T>::U; ++u) {
          store<N>(distances + i * kBlockSize + u * N, found.parts[u]);
        }
      }
      for (; within; within &= within - 1) {
        const unsigned bit = __builtin_ctzll(within);
        add(int64_t{blocks[first + bit / kBlockSize]} * kBlockSize + bit % kBlockSize,
            distances[bit]);
      }
    }
    return count <= kCapacity;
  }

  // Ranking reads whole vectors, and drops the lanes past the count.
  Key distances_[kCapacity + kGroupSize] = {}, ids_[kCapacity + kGroupSize] = {};
  int64_t origin_ = 0;  // of the ids
  int count_ = 0;
};

}  // namespace
}  // namespace opwheel::kernels

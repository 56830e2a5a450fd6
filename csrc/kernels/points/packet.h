// The search for very few neighbours. Lanes are queries that lie close together, and so they share
// the way through the tree and its mispredicted branches.
#pragma once

#include "kernels/points/distances.h"
#include "kernels/points/neighbors.h"

namespace opwheel::kernels {
namespace {

constexpr int kMostWantedInPacket = 5, kMostDimsInPacket = 7;

template <class T>
class Packet {
 public:
  static constexpr int N = kLanes<T>;

  // For up to N queries. The tree has boxes. It is unfinished if the credit falls below 0.
  Packet(const TreeView& tree, const Search& search, const T* points, const int64_t* ids,
         int64_t count, int64_t& credit)
      : tree_(tree),
        credit_(credit),
        origin_(tree.levels[0].ids[0]),
        wanted_(static_cast<int>(search.wanted)),
        rounds_(wanted_ + search.ignore_same_index) {
    for (int lane = 0; lane < N; ++lane) {
      const int64_t id = ids[min<int64_t>(lane, count - 1)], gap = id - origin_;
      ignored_[lane] = search.ignore_same_index && gap == static_cast<Id>(gap) ? gap : kNoId;
      for (int64_t dim = 0; dim < tree.dims; ++dim) at_[dim][lane] = points[id * tree.dims + dim];
    }
    for (int64_t dim = 0; dim < tree.dims; ++dim) {
      low_[dim] = lowest_of<T>(at_[dim]), high_[dim] = highest_of<T>(at_[dim]);
    }
    for (int i = 0; i < wanted_; ++i)
      best_[i] = splat<N>(furthest_), best_ids_[i] = splat<N>(kNoId);
    descend(tree.height - 1, 0);
  }

  // Gives their count.
  int64_t write(int lane, int64_t* found) const {
    int count = 0;
    for (; count < wanted_ && best_ids_[count][lane] != kNoId; ++count) {
      found[count] = origin_ + best_ids_[count][lane];
    }
    return count;
  }

 private:
  using V = Vec<T, N>;
  using Id = KeyOf<T>;  // less the origin
  using Ids = Vec<Id, N>;
  static constexpr Id kNoId = INT32_MIN;
  static constexpr T kInfinity = __builtin_inf();

  Id id_of(int64_t id) const { return static_cast<Id>(id - origin_); }

  auto would_take(int slot, V distances, Ids ids) const {
    return (distances < best_[slot]) | ((distances == best_[slot]) & (ids < best_ids_[slot]));
  }

  [[gnu::noinline]] void descend(int level, int64_t block) {
    const int64_t dims = tree_.dims;
    const T* const boxes =
        static_cast<const T*>(tree_.levels[level].values) + block * dims * 2 * kBlockSize;
    const int64_t* const ids = tree_.levels[level].ids + block * kBlockSize;
    const Distances<T> to_packet = distances_to_boxes(boxes, dims, low_, high_);
    Turns<T> turns(to_packet, to_packet.at_most(furthest_));
    for (int place; --credit_ >= 0 && (place = turns.next(furthest_)) >= 0;) {
      V distances{};
      for (int64_t dim = 0; dim < dims; ++dim) {
        const T* const sides = boxes + dim * 2 * kBlockSize + place;
        const V gap = max(V{}, max(sides[0] - at_[dim], at_[dim] - sides[kBlockSize]));
        distances += gap * gap;
      }
      if (!any(would_take(wanted_ - 1, distances, splat<N>(id_of(ids[place]))))) continue;
      const int64_t below = block * kBlockSize + place;
      level > 1 ? descend(level - 1, below) : meet(below);
    }
  }

  [[gnu::noinline]] void meet(int64_t block) {
    const int64_t dims = tree_.dims;
    const T* const values =
        static_cast<const T*>(tree_.levels[0].values) + block * dims * kBlockSize;
    const int64_t* const ids = tree_.levels[0].ids + block * kBlockSize;
    // It takes as long as so many blocks take one query.
    credit_ -= 8;
    constexpr int kTogether = 8;
    V distances[kBlockSize];
    for (int first = 0; first < kBlockSize; first += kTogether) {
      V sums[kTogether] = {};
      for (int64_t dim = 0; dim < dims; ++dim) {
        OPWHEEL_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          const V gap = values[dim * kBlockSize + first + i] - at_[dim];
          sums[i] += gap * gap;
        }
      }
      OPWHEEL_UNROLL
      for (int i = 0; i < kTogether; ++i) distances[first + i] = sums[i];
    }

    // A round takes the nearest that is left.
    for (int round = 0; round < rounds_; ++round) {
      V nearest = splat<N>(kInfinity), others = nearest;
      OPWHEEL_UNROLL
      for (int i = 0; i < kBlockSize; i += 2) {
        // In this order, min passes over a NaN.
        nearest = min(distances[i], nearest), others = min(distances[i + 1], others);
      }
      nearest = min(nearest, others);
      if (!any(nearest <= best_[wanted_ - 1])) break;
      Ids id{};
      OPWHEEL_UNROLL
      for (int i = kBlockSize - 1; i >= 0; --i) {
        id = distances[i] == nearest ? splat<N>(static_cast<Id>(ids[i])) : id;
      }
      if (round + 1 < rounds_) {
        OPWHEEL_UNROLL
        for (int i = 0; i < kBlockSize; ++i) {
          distances[i] = id == static_cast<Id>(ids[i]) ? splat<N>(kInfinity) : distances[i];
        }
      }
      id -= static_cast<Id>(origin_);
      insert(id == ignored_ ? splat<N>(kInfinity) : nearest, id);
      furthest_ = highest_of<T>(best_[wanted_ - 1]);
    }
  }

  void insert(V distances, Ids ids) {
    for (int slot = 0; slot < wanted_; ++slot) {
      const auto wins = would_take(slot, distances, ids);
      const V held = best_[slot];
      const Ids held_ids = best_ids_[slot];
      best_[slot] = wins ? distances : held, best_ids_[slot] = wins ? ids : held_ids;
      distances = wins ? held : distances, ids = wins ? held_ids : ids;
    }
  }

  V at_[kMostDimsInPacket], best_[kMostWantedInPacket];
  Ids best_ids_[kMostWantedInPacket], ignored_;
  T low_[kMostDimsInPacket], high_[kMostDimsInPacket];
  T furthest_ = kLargestFinite<T>;  // that any lane would take
  const TreeView& tree_;
  int64_t& credit_;
  const int64_t origin_;
  const int wanted_, rounds_;
};

}  // namespace
}  // namespace opwheel::kernels

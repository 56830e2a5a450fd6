// The search that serves any query: it keeps the best sources so far, and tightens its bound.
#pragma once

#include <algorithm>
#include <limits>

#include "kernels/points/distances.h"
#include "kernels/points/neighbors.h"

namespace opwheel::kernels {
namespace {

inline float just_below(float value) { return __builtin_nextafterf(value, -1); }
inline double just_below(double value) { return __builtin_nextafter(value, -1); }

// The highest squared distance that is within it.
template <class T>
T bound_of_radius(const Search& search) {
  const T squared = static_cast<T>(search.squared_radius);
  // Just below 0 lies a subnormal, which the caller may have told the CPU to take for 0.
  return squared > 0 ? just_below(squared) : -1;
}

// Lower is better. Within a radius every distance counts as 0, so that the id decides.
template <class T>
struct Rank {
  T distance;
  int64_t id;

  bool operator<(const Rank& other) const {
    return distance < other.distance || (distance == other.distance && id < other.id);
  }
};
static_assert(sizeof(Rank<double>) <= kBytesPerRank);

// The best sources so far of one query.
template <class T>
class Shortlist {
 public:
  Shortlist() = default;
  Shortlist(const Search& search, int64_t query, Rank<T>* workspace)
      : items_(workspace),
        wanted_(search.wanted),
        ignored_(search.ignore_same_index ? query : -1),
        has_radius_(search.has_radius) {
    if (has_radius_) bound_ = bound_of_radius<T>(search);
  }

  // Nothing further away than this can get in.
  T bound() const { return bound_; }
  Rank<T> rank(T distance, int64_t id) const { return {has_radius_ ? 0 : distance, id}; }
  bool would_take(Rank<T> rank) const { return rank < worst_; }

  bool takes_only_lower_ids() const { return worst_.distance == 0; }
  bool has_radius() const { return has_radius_; }

  [[gnu::always_inline]] void offer(T distance, int64_t id) {
    const Rank<T> item = rank(distance, id);
    // Points without coordinates leave no room for the NaN that marks an empty place.
    if (!would_take(item) || id == ignored_ || id == INT64_MAX) return;
    keeps_order() ? insert(item) : append(item);
  }

  [[gnu::noinline]] void offer_block(const Distances<T>& distances, const int64_t* ids) {
    for (unsigned near = distances.at_most(bound_); near; near &= near - 1) {
      const int place = __builtin_ctz(near);
      offer(distances[place], ids[place]);
    }
  }

  // Writes the ids, best first, and gives their count.
  [[gnu::noinline]] int64_t finish(int64_t* ids) {
    if (!keeps_order()) {
      if (count_ > wanted_) shrink();
      std::sort(items_, items_ + count_);
    }
    for (int64_t i = 0; i < count_; ++i) ids[i] = items_[i].id;
    return count_;
  }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  // A short list stays sorted. A long one grows to twice its length, and is then cut.
  bool keeps_order() const { return wanted_ <= 64; }

  void insert(Rank<T> item) {
    int64_t place = count_ < wanted_ ? count_++ : count_ - 1;
    for (; place > 0 && item < items_[place - 1]; --place) items_[place] = items_[place - 1];
    items_[place] = item;
    if (count_ == wanted_) note_worst();
  }

  void append(Rank<T> item) {
    items_[count_++] = item;
    if (count_ == 2 * wanted_) shrink();
  }

  [[gnu::noinline]] void shrink() {
    std::nth_element(items_, items_ + wanted_ - 1, items_ + count_);
    count_ = wanted_;
    note_worst();
  }

  void note_worst() {
    worst_ = items_[wanted_ - 1];
    if (!has_radius_) bound_ = worst_.distance;
  }

  Rank<T>* items_;
  int64_t count_ = 0, wanted_, ignored_;
  bool has_radius_;
  T bound_ = kInfinity;
  Rank<T> worst_{kInfinity, INT64_MAX};
};

// Takes the most promising box first, which leaves the least to do for the others. Gives false at
// the end of the credit.
template <class T>
[[gnu::noinline]] bool descend(const TreeView& tree, int level, int64_t block, const T* query,
                               Shortlist<T>& list, int64_t& credit) {
  if (--credit < 0) return false;
  const Distances<T> distances = distances_in(tree, level, block, query);
  const int64_t* ids = tree.levels[level].ids + block * kBlockSize;
  const unsigned near = distances.at_most(list.bound());
  if (level == 0) {
    if (near) list.offer_block(distances, ids);
    return true;
  }
  Distances<T> promise = distances;
  for (int place = 0; list.has_radius() && place < kBlockSize; ++place) {
    promise.parts[place / kLanes<T>][place % kLanes<T>] = static_cast<T>(ids[place]);
  }
  Turns<T> turns(promise, near);
  for (int place;
       (place = turns.next(list.has_radius() ? kLargestFinite<T> : list.bound())) >= 0;) {
    if (!list.would_take(list.rank(distances[place], ids[place]))) continue;
    if (!descend(tree, level - 1, block * kBlockSize + place, query, list, credit)) return false;
  }
  return true;
}

// Every query meets a block while it is in the cache, and Q of them while it is in registers.
template <class T>
void scan(const TreeView& tree, const T* const* queries, int64_t count, Shortlist<T>* lists) {
  constexpr int kTogether = 8 / Distances<T>::U;
  int64_t full = 0;
  for (int64_t block = 0; block < tree.levels[0].blocks; ++block) {
    // The ids rise, so no later source wins a tie.
    while (full < count && lists[full].takes_only_lower_ids()) ++full;
    if (full == count) return;
    for_each_vector<kTogether>(count, [&](auto together, int64_t first) {
      constexpr int Q = together();
      Distances<T> distances[Q];
      add_distances_to_points<Q>(tree, block, queries + first, distances);
      OPWHEEL_UNROLL
      for (int q = 0; q < Q; ++q) {
        if (!distances[q].at_most(lists[first + q].bound())) continue;
        // A copy, so that the originals can stay in registers.
        lists[first + q].offer_block(Distances<T>(distances[q]),
                                     tree.levels[0].ids + block * kBlockSize);
      }
    });
  }
}

}  // namespace
}  // namespace opwheel::kernels

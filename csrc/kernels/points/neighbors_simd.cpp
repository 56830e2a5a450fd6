#include "kernels/points/ball.h"
#include "kernels/points/neighbors.h"
#include "kernels/points/packet.h"
#include "kernels/points/shortlist.h"

namespace opwheel::kernels {
namespace {

// Of fewer neighbours, the furthest varies too much between queries to be guessed. More would
// often overflow the ball.
constexpr int64_t kFewestGuessed = 4, kMostGuessed = 128;

// Such a cloud is ranked whole, though it has no boxes.
bool is_small(const TreeView& tree) {
  constexpr int64_t kMostBlocks = 4;
  static_assert(kMostBlocks * kBlockSize <= kMostRanked);
  // Points without coordinates leave no room for the NaN that marks an empty place.
  return tree.levels[0].blocks <= kMostBlocks && tree.dims > 0;
}

// In place of a count of neighbours.
constexpr int64_t kOutOfCredit = -1, kCrowded = -2;

// Searches for one query after another. Whichever way it takes, the result is the same.
template <class T>
class Searcher {
 public:
  Searcher(const TreeView* trees, int tree_count, const Search& search, const BunchTask& task)
      : trees_(trees), tree_count_(tree_count), search_(search), task_(task), hints_(*task.hints) {}

  int64_t find(int64_t id, int64_t* found) {
    query_ = static_cast<const T*>(task_.points) + id * trees_->dims;
    id_ = id;
    credit_ += task_.blocks_per_query;
    return search_.has_radius ? within_radius(found) : nearest(found);
  }

 private:
  using Key = KeyOf<T>;

  // In a ball, that source is made to rank last.
  int64_t ignored_id() const { return search_.ignore_same_index ? id_ : -1; }
  Shortlist<T> shortlist() const { return {search_, id_, static_cast<Rank<T>*>(task_.workspace)}; }

  [[gnu::noinline]] int64_t by_shortlist(const TreeView& tree, int64_t* found) {
    Shortlist<T> list = shortlist();
    if (!descend(tree, tree.height - 1, 0, query_, list, credit_)) return kOutOfCredit;
    const int64_t count = list.finish(found);
    hints_.reach = list.bound() < kLargestFinite<T> ? list.bound() : -1;
    return count;
  }

  // Tries a ball that is as large as the queries before have needed.
  int64_t nearest(int64_t* found) {
    const TreeView& tree = *trees_;
    const int64_t wanted = search_.wanted;
    const bool guesses = tree.height > 1;
    if (guesses && (wanted < kFewestGuessed || wanted > kMostGuessed || hints_.reach < 0))
      return by_shortlist(tree, found);
    const T bound = guesses ? static_cast<T>(hints_.reach * (1 + hints_.margin)) : __builtin_inf();
    Ball<T> ball{tree, query_, bound, kMostRanked, places_, distances_};
    const bool fits = ball.fill(credit_);
    // It aims at three standard deviations above the count that it needs.
    const int64_t spare = ball.count - wanted;
    const bool is_ample = spare > 0 && spare * spare > 9 * wanted;
    hints_.margin = min(max(hints_.margin * (is_ample ? 0.95 : 1.05), 0.01), 4.0);
    if (!fits) return by_shortlist(tree, found);

    const int64_t* const ids = tree.levels[0].ids;
    const int64_t origin = ids[0];
    const int64_t ignored = ignored_id(), size = ball.count;
    int64_t held = size;
    for (int64_t i = 0; i < size; ++i) {
      const int64_t id = ids[places_[i]];
      keys_[i] = id == ignored ? std::numeric_limits<Key>::max() : bit_cast<Key>(distances_[i]);
      ids_[i] = static_cast<Key>(id - origin);
      held -= id == ignored;
    }
    if (guesses && held < wanted) return by_shortlist(tree, found);
    // A comparison gives -1 where it holds, so a lower id makes up for an equal distance.
    const auto precedes = [&](int other, int first) {
      constexpr int N = kLanes<T>;
      return keys_[other] + (ids_[other] < load<N>(ids_ + first)) < load<N>(keys_ + first);
    };
    int16_t by_rank[kMostRanked];
    rank_all<Key>(size, precedes, by_rank);
    const int64_t count = min<int64_t>(wanted, held);
    for (int64_t i = 0; i < count; ++i) found[i] = origin + ids_[by_rank[i]];
    if (guesses) hints_.reach = (hints_.reach + bit_cast<T>(keys_[by_rank[count - 1]])) / 2;
    return count;
  }

  // Looks for a tree in which the ball holds enough and not far more: see Note [Crowded balls].
  int64_t within_radius(int64_t* found) {
    const int64_t wanted = search_.wanted, needed = wanted + search_.ignore_same_index;
    // The first half of the workspace stays free for a shortlist.
    const auto places =
        reinterpret_cast<int32_t*>(static_cast<Rank<T>*>(task_.workspace) + 2 * wanted);
    int& at = hints_.tree;
    at = min(at, tree_count_ - 1);
    for (int step = 0;; at += step) {
      const TreeView& tree = trees_[at];
      Ball<T> ball{tree,   query_, bound_of_radius<T>(search_), most_in_ball(wanted),
                   places, nullptr};
      if (ball.fill(credit_)) {
        if (at == 0 || ball.count >= needed) {
          at += 3 * ball.count > 8 * needed;
          return lowest_ids(tree, places, ball.count, found);
        }
        if (step > 0) return by_shortlist(trees_[--at], found);
        step = -1;
      } else {
        if (credit_ < 0) return kOutOfCredit;
        if (tree_count_ == 1) return kCrowded;
        if (step < 0 || at + 1 == tree_count_) return by_shortlist(tree, found);
        step = 1;
      }
    }
  }

  int64_t lowest_ids(const TreeView& tree, const int32_t* places, int64_t size, int64_t* found) {
    const int64_t* const ids = tree.levels[0].ids;
    if (size > kMostRanked) {
      Shortlist<T> list = shortlist();
      for (int64_t i = 0; i < size; ++i) list.offer(0, ids[places[i]]);
      return list.finish(found);
    }
    const int64_t origin = ids[0], ignored = ignored_id();
    int64_t held = size;
    for (int64_t i = 0; i < size; ++i) {
      const int64_t id = ids[places[i]];
      places_[i] = id == ignored ? INT32_MAX : static_cast<int32_t>(id - origin);
      held -= id == ignored;
    }
    const auto precedes = [&](int other, int first) {
      return places_[other] < load<kLanes<int32_t>>(places_ + first);
    };
    int16_t by_rank[kMostRanked];
    rank_all<int32_t>(size, precedes, by_rank);
    const int64_t count = min<int64_t>(search_.wanted, held);
    for (int64_t i = 0; i < count; ++i) found[i] = origin + places_[by_rank[i]];
    return count;
  }

  const TreeView* trees_;
  int tree_count_;
  const Search& search_;
  const BunchTask& task_;
  Hints& hints_;
  const T* query_ = nullptr;
  int64_t id_ = 0, credit_ = 0;
  // Distances are not negative, so their bits order as they do.
  static constexpr int kRoom = kMostRanked + kSpareInBall;
  Key keys_[kRoom] = {}, ids_[kRoom] = {};
  int32_t places_[kRoom] = {};
  T distances_[kRoom];
};

template <class T>
Progress search_in_packets(const TreeView& tree, const Search& search, const BunchTask& task) {
  constexpr int N = Packet<T>::N;
  int64_t* found = task.found;
  for (int64_t first = 0, credit = 0; first < task.count; first += N) {
    const int64_t count = min<int64_t>(N, task.count - first);
    credit += count * task.blocks_per_query;
    const Packet<T> packet(tree, search, static_cast<const T*>(task.points), task.ids + first,
                           count, credit);
    if (credit < 0) return {first, false};
    for (int lane = 0; lane < count; ++lane) {
      found += task.found_counts[first + lane] = packet.write(lane, found);
    }
  }
  return {task.count, false};
}

template <class T>
void search_all_pairs(const TreeView& tree, const Search& search, const BunchTask& task) {
  const T* queries[kLargestBunch];
  Shortlist<T> lists[kLargestBunch];
  for (int64_t q = 0; q < task.count; ++q) {
    queries[q] = static_cast<const T*>(task.points) + task.ids[q] * tree.dims;
    lists[q] = {search, task.ids[q], static_cast<Rank<T>*>(task.workspace) + q * 2 * search.wanted};
  }
  scan(tree, queries, task.count, lists);
  int64_t* found = task.found;
  for (int64_t q = 0; q < task.count; ++q) found += task.found_counts[q] = lists[q].finish(found);
}

template <class T>
Progress search_all(const TreeView* trees, int tree_count, const Search& search,
                    const BunchTask& task) {
  const TreeView& tree = *trees;
  const bool wants_few = !search.has_radius && search.wanted < kFewestGuessed;
  if (tree.height == 1 && tree_count == 1 && (wants_few || !is_small(tree))) {
    search_all_pairs<T>(tree, search, task);
  } else if (!kIsLastResort && tree.height > 1 && !search.has_radius &&
             search.wanted <= kMostWantedInPacket && tree.dims <= kMostDimsInPacket) {
    return search_in_packets<T>(tree, search, task);
  } else {
    Searcher<T> searcher(trees, tree_count, search, task);
    int64_t* found = task.found;
    for (int64_t q = 0; q < task.count; ++q) {
      const int64_t count = searcher.find(task.ids[q], found);
      if (count < 0) return {q, count == kCrowded};
      found += task.found_counts[q] = count;
    }
  }
  return {task.count, false};
}

}  // namespace

template <>
Progress search_bunch<kIsa>(const TreeView* trees, int tree_count, const Search& search,
                            const BunchTask& task) {
  return (trees->dtype == DType::Float32 ? search_all<float>
                                         : search_all<double>)(trees, tree_count, search, task);
}

}  // namespace opwheel::kernels

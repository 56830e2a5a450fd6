#include <limits>

#include "kernels/points/ball.h"
#include "kernels/points/neighbors.h"
#include "kernels/points/shortlist.h"

namespace opwheel::kernels {
namespace {

// Of fewer neighbours, the furthest varies too much between queries to be guessed. More would
// often overflow the ball.
constexpr int64_t kFewestGuessed = 4, kMostGuessed = 128;

// Such a cloud is ranked whole. It may have no boxes, and then no ball may fail.
bool is_small(const TreeView& tree) {
  constexpr int64_t kMostBlocks = 4;
  static_assert(kMostBlocks * kBlockSize <= Ball<float>::kCapacity);
  // Points without coordinates leave no room for the NaN that marks an empty place.
  return tree.levels[0].blocks <= kMostBlocks && tree.dims > 0;
}

constexpr int64_t kNotFound = -1;

// The two shortcuts write a query's neighbours and give their count, or leave it to a shortlist.
// The result is the same either way.

// Tries a ball that is as large as the queries before have needed.
template <class T>
class NearestShortcut {
 public:
  NearestShortcut(const TreeView& tree, const Search& search, const BunchTask& task)
      : tree_(tree), wanted_(search.wanted), reach_(*task.reach) {
    // Room for three standard deviations of the count in a ball.
    if (is_used() && !is_small(tree))
      margin_ = __builtin_pow(1 + 3 / __builtin_sqrt(wanted_), 2.0 / tree.dims);
  }

  bool is_used() const {
    const bool can_guess = tree_.height > 1 && wanted_ <= kMostGuessed;
    return wanted_ >= kFewestGuessed && (is_small(tree_) || can_guess);
  }

  int64_t find(const T* query, int64_t ignored_id, int64_t* found) {
    const bool guesses = !is_small(tree_);
    if (!is_used() || (guesses && reach_ < 0)) return kNotFound;
    const T bound = guesses ? static_cast<T>(reach_ * margin_) : std::numeric_limits<T>::infinity();
    if (!ball_.fill(tree_, query, bound, ignored_id)) return kNotFound;
    if (guesses && ball_.count() < wanted_) return kNotFound;
    const int count = static_cast<int>(min<int64_t>(wanted_, ball_.count()));
    reach_ = (reach_ + ball_.write_best(count, found)) / 2;
    return count;
  }

  // From a finished shortlist.
  void learn(T bound) { reach_ = bound < kLargestFinite<T> ? bound : -1; }

 private:
  const TreeView& tree_;
  const int64_t wanted_;
  double& reach_;
  double margin_ = 1;
  Ball<T> ball_;
};

// Tries the ball of the radius. Where that holds far more than are wanted, the lowest ids are found
// sooner by going through the sources in order.
template <class T>
class RadiusShortcut {
 public:
  RadiusShortcut(const TreeView& tree, const Search& search, const BunchTask& task)
      : tree_(tree), task_(task), wanted_(search.wanted), bound_(bound_of_radius<T>(search)) {}

  bool is_used() const { return is_small(tree_) || tree_.height > 1; }

  int64_t find(const T* query, int64_t ignored_id, int64_t* found) {
    if (!is_used() || has_given_up_) return kNotFound;
    if (const int64_t count = walk(query, ignored_id, found); count != kNotFound) return count;
    const bool fits = ball_.fill(tree_, query, bound_, ignored_id);
    const int64_t held = fits ? ball_.count() : Ball<T>::kCapacity;
    // As many steps as cost what ranking them does.
    const int64_t steps = held * held / 16;
    const bool walk_is_short = 2 * task_.source_count * min(wanted_, held) < steps * held;
    if (!walk_has_failed_ && (!fits || walk_is_short)) most_steps_ = steps;
    if (!fits) {
      const int64_t count = walk(query, ignored_id, found);
      // The rest of the bunch is likely to fare alike.
      has_given_up_ = count == kNotFound;
      return count;
    }
    const int count = static_cast<int>(min(wanted_, held));
    ball_.forget_distances();
    ball_.write_best(count, found);
    return count;
  }

  void learn(T) {}

 private:
  int64_t walk(const T* query, int64_t ignored_id, int64_t* found) {
    if (most_steps_ == 0) return kNotFound;
    const int64_t dims = tree_.dims, wanted = wanted_, first = task_.first_source;
    const int64_t steps = min(most_steps_, task_.source_count);
    const T* source = static_cast<const T*>(task_.sources) + first * dims;
    int64_t count = 0;
    for (int64_t id = first; id < first + steps && count < wanted; ++id, source += dims) {
      T distance = 0;
      for (int64_t dim = 0; dim < dims; ++dim) {
        distance += (source[dim] - query[dim]) * (source[dim] - query[dim]);
      }
      found[count] = id;
      count += (distance <= bound_) & (id != ignored_id);
    }
    if (count == wanted || steps == task_.source_count) return count;
    most_steps_ = 0;
    walk_has_failed_ = true;
    return kNotFound;
  }

  const TreeView& tree_;
  const BunchTask& task_;
  const int64_t wanted_;
  const T bound_;
  int64_t most_steps_ = 0;
  bool walk_has_failed_ = false, has_given_up_ = false;
  Ball<T> ball_;
};

template <class T, class Shortcut>
void search_all(const TreeView& tree, const Search& search, const BunchTask& task) {
  const T* queries[kLargestBunch];
  Shortlist<T> lists[kLargestBunch];
  for (int64_t q = 0; q < task.count; ++q) {
    queries[q] = static_cast<const T*>(task.points) + task.ids[q] * tree.dims;
    lists[q] = {search, task.ids[q], static_cast<Rank<T>*>(task.workspace) + q * 2 * search.wanted};
  }
  Shortcut shortcut(tree, search, task);
  const bool scans_together = tree.height == 1 && !shortcut.is_used();
  if (scans_together) scan(tree, queries, task.count, lists);

  int64_t* found = task.found;
  for (int64_t q = 0; q < task.count; ++q) {
    int64_t count = shortcut.find(queries[q], search.ignore_same_index ? task.ids[q] : -1, found);
    if (count == kNotFound) {
      if (!scans_together) descend(tree, tree.height - 1, 0, queries[q], lists[q]);
      count = lists[q].finish(found);
      shortcut.learn(lists[q].bound());
    }
    found += task.found_counts[q] = count;
  }
}

}  // namespace

template <>
void search_bunch<kIsa>(const TreeView& tree, const Search& search, const BunchTask& task) {
  visit_wide_floating(tree.dtype, [&](auto element) {
    using T = decltype(element);
    if (search.has_radius) return search_all<T, RadiusShortcut<T>>(tree, search, task);
    search_all<T, NearestShortcut<T>>(tree, search, task);
  });
}

}  // namespace opwheel::kernels

#include "kernels/points/ball.h"
#include "kernels/points/neighbors.h"
#include "kernels/points/shortlist.h"

namespace opwheel::kernels {
namespace {

// Of fewer neighbours, the furthest varies too much between queries to be guessed. More would
// often overflow the ball.
constexpr int64_t kFewestGuessed = 4, kMostGuessed = 128;
// A cloud of so few blocks is ranked whole.
constexpr int64_t kMostBlocksRanked = 4;
// Without boxes, no ball may fail.
static_assert(kMostBlocksRanked * kBlockSize <= Ball<float>::kCapacity);

// Tries a ball for each query: of the radius, or as large as the queries before have needed.
// The result is the same whether or not a guess holds.
template <class T>
class BallSearch {
 public:
  BallSearch(const TreeView& tree, const Search& search, double& reach)
      : tree_(tree), search_(search), reach_(reach) {
    if (tree.dims == 0) return;
    const bool is_small = tree.levels[0].blocks <= kMostBlocksRanked;
    if (search.has_radius) {
      fixed_bound_ = bound_of_radius<T>(search.radius);
      mode_ = is_small || tree.height > 1 ? Mode::Fixed : Mode::Off;
    } else if (search.wanted >= kFewestGuessed && is_small) {
      mode_ = Mode::Fixed;
    } else if (search.wanted >= kFewestGuessed && search.wanted <= kMostGuessed &&
               tree.height > 1) {
      mode_ = Mode::Guess;
      // Room for three standard deviations of the count in a ball.
      margin_ = __builtin_pow(1 + 3 / __builtin_sqrt(search.wanted), 2.0 / tree.dims);
    }
  }

  bool is_used() const { return mode_ != Mode::Off; }

  // Writes the neighbours and gives their count, or -1 if a shortlist has to.
  int64_t find(int64_t id, const T* query, int64_t* found) {
    if (mode_ == Mode::Off || (mode_ == Mode::Guess && reach_ < 0)) return -1;
    const T bound = mode_ == Mode::Guess ? static_cast<T>(reach_ * margin_) : fixed_bound_;
    if (!ball_.fill(tree_, query, bound, search_.ignore_same_index ? id : -1)) {
      // The radius is likely to hold too many for the rest of the bunch too.
      if (search_.has_radius) mode_ = Mode::Off;
      return -1;
    }
    const int count = static_cast<int>(min<int64_t>(search_.wanted, ball_.count()));
    if (mode_ == Mode::Guess && count < search_.wanted) return -1;
    if (count == 0) return 0;
    if (search_.has_radius) ball_.forget_distances();
    reach_ = (reach_ + ball_.write_best(count, found)) / 2;
    return count;
  }

 private:
  enum class Mode { Off, Fixed, Guess };

  const TreeView& tree_;
  const Search& search_;
  double& reach_;
  Mode mode_ = Mode::Off;
  T fixed_bound_ = std::numeric_limits<T>::infinity();
  double margin_ = 1;
  Ball<T> ball_;
};

template <class T>
void search_all(const TreeView& tree, const Search& search, const BunchTask& task) {
  const T* queries[kLargestBunch];
  Shortlist<T> lists[kLargestBunch];
  for (int64_t q = 0; q < task.count; ++q) {
    queries[q] = static_cast<const T*>(task.points) + task.ids[q] * tree.dims;
    lists[q] = {search, task.ids[q], static_cast<Rank<T>*>(task.workspace) + q * 2 * search.wanted};
  }
  BallSearch<T> balls(tree, search, *task.reach);
  const bool scans_together = tree.height == 1 && !balls.is_used();
  if (scans_together) scan(tree, queries, task.count, lists);

  int64_t* found = task.found;
  for (int64_t q = 0; q < task.count; ++q) {
    int64_t count = balls.find(task.ids[q], queries[q], found);
    if (count < 0) {
      if (!scans_together) descend(tree, tree.height - 1, 0, queries[q], lists[q]);
      count = lists[q].finish(found);
      *task.reach = lists[q].bound() < kLargestFinite<T> ? lists[q].bound() : -1;
    }
    found += task.found_counts[q] = count;
  }
}

}  // namespace

template <>
void search_bunch<kIsa>(const TreeView& tree, const Search& search, const BunchTask& task) {
  visit_wide_floating(tree.dtype,
                      [&](auto element) { search_all<decltype(element)>(tree, search, task); });
}

}  // namespace opwheel::kernels

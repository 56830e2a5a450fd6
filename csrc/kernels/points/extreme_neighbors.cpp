// See Note [Extreme points].
#include "kernels/common/parallel.h"
#include "kernels/points/extreme_tree.h"
#include "kernels/points/neighbors.h"

namespace opwheel::kernels {
namespace {

template <class Metric>
class Finder {
 public:
  using Coordinate = typename Metric::Coordinate;
  using Distance = typename Metric::Distance;

  Finder(const Metric& metric, const Search& search)
      : search_(search), bound_(metric.bound(search.radius)) {}

  std::vector<int64_t> find(const ExtremeTree<Metric>& tree, const Coordinate* point, int64_t id) {
    tree_ = &tree;
    query_ = point;
    ignored_ = search_.ignore_same_index ? id : -1;
    best_.clear();
    descend(0);
    std::sort_heap(best_.begin(), best_.end());
    std::vector<int64_t> ids(best_.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = best_[i].second;
    return ids;
  }

 private:
  // Lower is better. Within a radius every distance counts as 0, so that the id decides.
  using Rank = std::pair<Distance, int64_t>;
  static constexpr int64_t kOutside = INT64_MAX;

  Rank rank(const Distance& distance, int64_t id) const {
    if (!search_.has_radius) return {distance, id};
    return {Distance{}, distance < bound_ ? id : kOutside};
  }

  bool is_full() const { return static_cast<int64_t>(best_.size()) == search_.wanted; }

  bool would_take(const Rank& item) const {
    return item.second != kOutside && (!is_full() || item < best_.front());
  }

  void offer(int64_t id) {
    const Rank item = rank(tree_->to_point(query_, id), id);
    if (id == ignored_ || !would_take(item)) return;
    if (is_full()) {
      std::pop_heap(best_.begin(), best_.end());
      best_.pop_back();
    }
    best_.push_back(item);
    std::push_heap(best_.begin(), best_.end());
  }

  void descend(int64_t number) {
    const auto& node = tree_->nodes()[number];
    if (node.second_child == 0) {
      for (int64_t place = node.begin; place < node.end; ++place) offer(tree_->id_at(place));
      return;
    }
    const int64_t children[] = {number + 1, node.second_child};
    const auto rank_of = [&](int64_t child) {
      return rank(tree_->to_box(query_, child), tree_->nodes()[child].lowest_id);
    };
    const Rank ranks[] = {rank_of(children[0]), rank_of(children[1])};
    const int better = ranks[1] < ranks[0];
    for (const int side : {better, 1 - better}) {
      if (would_take(ranks[side])) descend(children[side]);
    }
  }

  const Search& search_;
  const Distance bound_;
  const ExtremeTree<Metric>* tree_ = nullptr;
  const Coordinate* query_ = nullptr;
  int64_t ignored_ = -1;
  std::vector<Rank> best_;  // a heap, with the worst in front
};

template <class Metric>
void find_all(const Metric& metric, const Clouds& sources, const Clouds& queries,
              const Search& search, NeighborLists& lists) {
  constexpr int64_t kCostPerCoordinate = 256;
  const auto source_points = coordinates_of(metric, sources);
  const auto query_points = coordinates_of(metric, queries);
  std::vector<ExtremeTree<Metric>> trees(sources.count);
  parallel_for(sources.count, kCostPerCoordinate * source_points.size() / sources.count,
               [&](int64_t begin, int64_t end) {
                 for (int64_t cloud = begin; cloud < end; ++cloud) {
                   if (sources.size(cloud) == 0 || queries.size(cloud) == 0) continue;
                   trees[cloud] = {source_points.data(), sources, cloud};
                 }
               });
  const int64_t* const ptr = queries.ptr;
  parallel_for(ptr[queries.count] - ptr[0], kCostPerCoordinate * queries.dims,
               [&](int64_t begin, int64_t end) {
                 Finder<Metric> finder(metric, search);
                 for (int64_t id = ptr[0] + begin; id < ptr[0] + end; ++id) {
                   const int64_t cloud = std::upper_bound(ptr, ptr + queries.count, id) - ptr - 1;
                   if (sources.size(cloud) == 0) continue;
                   lists[id] = finder.find(trees[cloud], &query_points[id * queries.dims], id);
                 }
               });
}

}  // namespace

NeighborLists find_extreme_neighbors(const Clouds& sources, const Clouds& queries,
                                     const Search& search) {
  NeighborLists lists(queries.ptr[queries.count]);
  if (search.wanted == 0 || sources.count == 0) return lists;
  visit_metric(sources, queries,
               [&](const auto& metric) { find_all(metric, sources, queries, search, lists); });
  return lists;
}

}  // namespace opwheel::kernels

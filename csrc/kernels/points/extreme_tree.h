// A k-d tree of one cloud, for any metric.
//
// Note [Extreme points]
// The vector kernels square differences in float32 or float64. The op looks at the magnitudes of
// the coordinates first, and takes the narrower of the two in which no square overflows or
// underflows and, for integers, none rounds. Points that fit neither are extreme. They are searched
// in this tree, on the CPU, by one of the metrics in extreme_metrics.h.
#pragma once

#include <numeric>

#include "kernels/points/extreme_metrics.h"

namespace opwheel::kernels {

template <class Metric>
class ExtremeTree {
 public:
  using Coordinate = typename Metric::Coordinate;
  using Distance = typename Metric::Distance;

  // The root is node 0. A node's first child follows it.
  struct Node {
    int64_t begin, end;  // its places, for id_at
    int64_t lowest_id;
    int64_t second_child;  // 0 for a leaf
  };

  ExtremeTree() = default;
  // `points` are those of all clouds. This one has at least one, of at least one coordinate.
  ExtremeTree(const Coordinate* points, const Clouds& clouds, int64_t cloud)
      : points_(points), dims_(clouds.dims), ids_(clouds.size(cloud)) {
    std::iota(ids_.begin(), ids_.end(), clouds.ptr[cloud]);
    add_node(0, clouds.size(cloud));
  }

  const std::vector<Node>& nodes() const { return nodes_; }
  int64_t id_at(int64_t place) const { return ids_[place]; }
  const Coordinate* point(int64_t id) const { return points_ + id * dims_; }

  Distance to_point(const Coordinate* from, int64_t id) const {
    return Metric::distance(from, dims_,
                            [&](int64_t dim) -> const Coordinate& { return point(id)[dim]; });
  }

  // No point of the node is nearer.
  Distance to_box(const Coordinate* from, int64_t node) const {
    const Coordinate* sides = &sides_[2 * node * dims_];
    return Metric::distance(from, dims_, [&](int64_t dim) -> const Coordinate& {
      return std::clamp(from[dim], sides[2 * dim], sides[2 * dim + 1]);
    });
  }

 private:
  static constexpr int64_t kLargestLeaf = 12;

  int64_t add_node(int64_t begin, int64_t end) {
    const int64_t node = nodes_.size();
    const auto first = ids_.begin() + begin, last = ids_.begin() + end;
    nodes_.push_back({begin, end, *std::min_element(first, last), 0});

    // Among many equal points, a search can pass over the later ones.
    const auto along = [this](int64_t dim) {
      return [this, dim](int64_t a, int64_t b) {
        return std::tie(point(a)[dim], a) < std::tie(point(b)[dim], b);
      };
    };
    int64_t widest = 0;
    Distance widest_extent{};
    for (int64_t dim = 0; dim < dims_; ++dim) {
      const auto ends = std::minmax_element(first, last, along(dim));
      const Coordinate &low = point(*ends.first)[dim], &high = point(*ends.second)[dim];
      sides_.push_back(low);
      sides_.push_back(high);
      const Distance extent =
          Metric::distance(&low, 1, [&](int64_t) -> const Coordinate& { return high; });
      if (widest_extent < extent) widest = dim, widest_extent = extent;
    }
    if (end - begin <= kLargestLeaf) return node;

    const int64_t half = (end - begin) / 2;
    std::nth_element(first, first + half, last, along(widest));
    add_node(begin, begin + half);
    const int64_t second_child = add_node(begin + half, end);
    nodes_[node].second_child = second_child;
    return node;
  }

  const Coordinate* points_ = nullptr;
  int64_t dims_ = 0;
  std::vector<int64_t> ids_;
  std::vector<Node> nodes_;
  std::vector<Coordinate> sides_;  // [nodes, dims, 2]
};

}  // namespace opwheel::kernels

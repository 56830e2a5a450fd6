// A batch of point clouds, and the tree that knn, radius, nearest and fps search.
//
// Note [Point trees]
// Points lie in blocks of 16, one array for each coordinate, so that a query meets a whole block in
// a few vector operations. A block of the next level holds the bounding boxes of 16 such blocks in
// the same way, and so on up to one block. With the points in k-d order the boxes are tight, and a
// search passes over most of them. A distance to a box adds the same terms in the same order as one
// to a point inside, so even rounded it is never the larger, and the search is exact.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/common/dtype.h"
#include "kernels/common/memory.h"

namespace opwheel::kernels {

// Cloud c has the points from ptr[c] up to ptr[c + 1]. A point's id is its row.
struct Clouds {
  DType dtype;         // float32 or float64
  const void* points;  // [rows, dims], finite
  int64_t dims;
  const int64_t* ptr;  // on the host, wherever the points are
  int64_t count;
  // Such points are on the CPU, in float64 or int64. See Note [Extreme points].
  bool is_extreme;
  double largest;  // no coordinate has a higher magnitude

  int64_t size(int64_t cloud) const { return ptr[cloud + 1] - ptr[cloud]; }
};

constexpr int kBlockSize = 16;

constexpr int64_t blocks_for(int64_t points) { return (points + kBlockSize - 1) / kBlockSize; }

// The points with ids from `first` on, in some order.
struct PointList {
  int64_t first, count;
  const int32_t* places = nullptr;  // the ids less `first`, unless they simply rise

  int64_t id(int64_t i) const { return first + (places ? places[i] : i); }
};

// Spare places hold NaN, which passes no comparison. Within a block of points, the ids rise.
struct TreeLevel {
  int64_t blocks;
  const void* values;  // [blocks, dims, 16] points; higher up, [blocks, dims, 2, 16] lows and highs
  const int64_t* ids;  // [blocks, 16]: of the point, or the lowest in the box
};

struct TreeView {
  DType dtype;
  int64_t dims;
  int height;
  const TreeLevel* levels;  // the points first
};

// The sort and the searches number a cloud's points in 32 bits.
constexpr int64_t kMostPointsInOrder = INT32_MAX - kBlockSize;

// Gives the lists their places, and returns the memory of those. No list is empty, and the points
// have coordinates. Of equal points the lower ids come first, so a search can pass over the others.
Scratch<int32_t> put_in_kd_order(const Clouds& clouds, const std::vector<PointList*>& lists);

class PointTree {
 public:
  PointTree() = default;
  // Without boxes, it has just the level of points.
  PointTree(const Clouds& clouds, const PointList& list, bool with_boxes);

  TreeView view() const {
    return {dtype_, dims_, static_cast<int>(levels_.size()), levels_.data()};
  }

 private:
  template <class T>
  void fill(const T* points, const PointList& list);

  DType dtype_{};
  int64_t dims_ = 0;
  std::vector<TreeLevel> levels_;
  Scratch<char> values_;
  Scratch<int64_t> ids_;
};

}  // namespace opwheel::kernels

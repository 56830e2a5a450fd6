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

  int64_t size(int64_t cloud) const { return ptr[cloud + 1] - ptr[cloud]; }
};

constexpr int kBlockSize = 16;

// Spare places hold NaN, which passes no comparison.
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

// In many dimensions every box is near every query.
bool boxes_can_prune(int64_t points, int64_t dims);

// The ids of all points, from ptr[0] on. Those of the chosen clouds are in k-d order, and the
// others stay as they are.
std::vector<int64_t> kd_order(const Clouds& clouds, const std::vector<bool>& chosen);

class PointTree {
 public:
  PointTree() = default;
  // Without boxes, it has just the level of points.
  PointTree(const Clouds& clouds, const int64_t* ids, int64_t count, bool with_boxes);

  TreeView view() const {
    return {dtype_, dims_, static_cast<int>(levels_.size()), levels_.data()};
  }

 private:
  template <class T>
  void fill(const T* points, const int64_t* ids, int64_t count);

  DType dtype_{};
  int64_t dims_ = 0;
  std::vector<TreeLevel> levels_;
  Scratch<char> values_;
  Scratch<int64_t> ids_;
};

}  // namespace opwheel::kernels

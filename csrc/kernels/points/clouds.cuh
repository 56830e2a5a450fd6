// Points as the CUDA searches read them.
//
// Note [Point trees on CUDA]
// As in Note [Point trees], but a box holds 32 points or boxes, one for each lane of a warp. The
// points are sorted by cloud and then along a Morton curve, so a cloud keeps its range of places,
// and one tree serves the whole batch. A box that reaches into the next cloud is just less tight.
#pragma once

#include <limits>

#include "kernels/points/bounds.cuh"
#include "kernels/points/clouds.h"

namespace opwheel::kernels::cuda {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// One array for each coordinate, so that a warp's loads coalesce.
template <class T>
struct Columns {
  const T* values;
  int64_t dims, stride;

  __device__ T squared_distance(int64_t place, const T* to) const {
    T sum = 0;
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t dim = 0; dim < dims; ++dim) {
      const T gap = values[dim * stride + place] - to[dim];
      sum += gap * gap;
    }
    return sum;
  }
};

// Of the rows up to the end of the last cloud, in their own order or in that of `ids`.
class PointColumns {
 public:
  explicit PointColumns(const Clouds& clouds, const int64_t* ids = nullptr);

  template <class T>
  Columns<T> view() const {
    return {reinterpret_cast<const T*>(values_.get()), dims_, stride_};
  }

 private:
  int64_t dims_, stride_;
  Scratch<char> values_;
};

constexpr int kLevelBits = 5;
static_assert(1 << kLevelBits == kWarp);

// Level 0 is the points. The boxes of all higher levels lie in one array, level by level.
struct Levels {
  int64_t points;

  OPWHEEL_PORTABLE int64_t size(int level) const {
    return ((points - 1) >> kLevelBits * level) + 1;
  }
  OPWHEEL_PORTABLE int64_t first_box(int level) const {
    int64_t first = 0;
    for (int below = 1; below < level; ++below) first += size(below);
    return first;
  }
};

template <class T>
struct Tree {
  Levels levels;
  Columns<T> points;
  const int64_t* ids;
  int64_t boxes;
  Interval<T>* sides;   // [dims, boxes]
  int64_t* lowest_ids;  // [boxes]

  __device__ T squared_distance_to_box(int64_t box, const T* to) const {
    T sum = 0;
    for (int64_t dim = 0; dim < points.dims; ++dim) {
      const Interval<T> side = sides[dim * boxes + box];
      const T below = side.low - to[dim], above = to[dim] - side.high;
      const T gap = below > 0 ? below : above > 0 ? above : 0;
      sum += gap * gap;
    }
    return sum;
  }
};

constexpr int64_t kMostDimsOfTree = 12;

class BoxTree {
 public:
  // `ptr` is that of the clouds, on the device. They have points, of 1 to kMostDimsOfTree dims.
  BoxTree(const Clouds& clouds, const int64_t* ptr);

  template <class T>
  Tree<T> view() const {
    auto* const sides = reinterpret_cast<Interval<T>*>(sides_.get());
    return {levels_, points_.view<T>(), ids_.get(), boxes_, sides, lowest_ids_.get()};
  }

 private:
  Levels levels_;
  Scratch<int64_t> ids_;
  PointColumns points_;
  int64_t boxes_;
  Scratch<char> sides_;
  Scratch<int64_t> lowest_ids_;
};

}  // namespace opwheel::kernels::cuda

#include <algorithm>

#include "kernels/common/indices.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/clouds.cuh"

namespace opwheel::kernels::cuda {
namespace {

// A thread reads this many coordinates of a point, so that it uses all of what memory sends it.
constexpr int kDimsPerThread = 8;

template <class T>
__global__ void transpose(const T* points, const int64_t* ids, int64_t count, int64_t dims,
                          int64_t stride, T* columns) {
  for (const int64_t item : each_thread(divide_up(dims, kDimsPerThread) * stride)) {
    const int64_t place = item % stride, first = item / stride * kDimsPerThread;
    if (place >= count) continue;
    const T* point = points + (ids ? ids[place] : place) * dims;
    const int64_t last = std::min(first + kDimsPerThread, dims);
    for (int64_t dim = first; dim < last; ++dim) columns[dim * stride + place] = point[dim];
  }
}

struct Curve {
  const int64_t* ptr;
  int64_t clouds;
  const Interval<Number>* bounds;
  int dims, bits_per_dim;

  // A float's Number has no second part.
  __device__ Interval<double> side(int dim) const {
    return {bounds[dim].low.high, bounds[dim].high.high};
  }
};

template <class T>
__global__ void place_on_curve(Curve curve, const T* points, int64_t count, uint64_t* keys) {
  // Cells are cubes. Halves keep the differences finite.
  double widest = 0;
  for (int dim = 0; dim < curve.dims; ++dim) {
    widest = std::max(widest, curve.side(dim).high / 2 - curve.side(dim).low / 2);
  }
  const double last_cell = (1 << curve.bits_per_dim) - 1, scale = last_cell / widest;
  for (const int64_t id : each_thread(count)) {
    // Rows before the first cloud count as one more.
    uint64_t key = count_below(curve.ptr, curve.clouds + 1, id + 1);
    key <<= curve.dims * curve.bits_per_dim;
    for (int dim = 0; dim < curve.dims; ++dim) {
      const double at = (points[id * curve.dims + dim] / 2.0 - curve.side(dim).low / 2) * scale;
      const uint64_t cell = static_cast<unsigned>(at < last_cell ? at : last_cell);
      for (int bit = 0; bit < curve.bits_per_dim; ++bit) {
        key |= (cell >> bit & 1) << (bit * curve.dims + dim);
      }
    }
    keys[id] = key;
  }
}

Scratch<int64_t> morton_order(const Clouds& clouds, const int64_t* ptr) {
  // Every 8 bits cost a pass of the sort.
  constexpr int kMostCurveBits = 45, kMostBitsPerDim = 22;
  const int64_t count = clouds.ptr[clouds.count];
  const int dims = static_cast<int>(clouds.dims), cloud_bits = bits_below(clouds.count + 1);
  const int bits_per_dim =
      std::min(std::min(kMostCurveBits, 63 - cloud_bits) / dims, kMostBitsPerDim);
  const auto bounds = bounds_of(clouds.dtype, clouds.points, count, dims);
  const Curve curve{ptr, clouds.count, bounds.get(), dims, bits_per_dim};
  const Scratch<uint64_t> keys(count), sorted_keys(count);
  visit_wide_floating(clouds.dtype, [&](auto element) {
    launch_threads(place_on_curve<decltype(element)>, count, curve, clouds.points, count,
                   keys.get());
  });
  Scratch<int64_t> ids(count);
  stable_sort(keys.get(), nullptr, count, cloud_bits + dims * bits_per_dim,
              {sorted_keys.get(), ids.get()});
  return ids;
}

struct Lowest {
  __device__ int64_t operator()(int64_t a, int64_t b) const { return a < b ? a : b; }
};

template <class T>
__global__ void fit_boxes(Tree<T> tree, int level) {
  const int64_t first = tree.levels.first_box(level), below = tree.levels.first_box(level - 1);
  for (const int64_t box : each_warp(tree.levels.size(level))) {
    // Spare lanes repeat the last child.
    const int64_t child = std::min(box * kWarp + lane(), tree.levels.size(level - 1) - 1);
    const int64_t id =
        warp_reduce(level == 1 ? tree.ids[child] : tree.lowest_ids[below + child], Lowest{});
    if (lane() == 0) tree.lowest_ids[first + box] = id;
    for (int64_t dim = 0; dim < tree.points.dims; ++dim) {
      Interval<T> side;
      if (level == 1) {
        side.low = side.high = tree.points.values[dim * tree.points.stride + child];
      } else {
        side = tree.sides[dim * tree.boxes + below + child];
      }
      side = warp_reduce(side, Hull{});
      if (lane() == 0) tree.sides[dim * tree.boxes + first + box] = side;
    }
  }
}

// The lowest level that a warp can take in at once, and at least 1.
int top_of(Levels levels) {
  int top = 1;
  while (levels.size(top) > kWarp) ++top;
  return top;
}

}  // namespace

PointColumns::PointColumns(const Clouds& clouds, const int64_t* ids)
    : dims_(clouds.dims),
      stride_(divide_up(clouds.ptr[clouds.count], kWarp) * kWarp),
      values_(dims_, stride_, size_of(clouds.dtype)) {
  visit_wide_floating(clouds.dtype, [&](auto element) {
    launch_threads(transpose<decltype(element)>, divide_up(dims_, kDimsPerThread) * stride_,
                   clouds.points, ids, clouds.ptr[clouds.count], dims_, stride_,
                   static_cast<void*>(values_.get()));
  });
}

BoxTree::BoxTree(const Clouds& clouds, const int64_t* ptr)
    : levels_{clouds.ptr[clouds.count]},
      ids_(morton_order(clouds, ptr)),
      points_(clouds, ids_.get()),
      boxes_(levels_.first_box(top_of(levels_) + 1)),
      sides_(clouds.dims, boxes_, 2 * size_of(clouds.dtype)),
      lowest_ids_(boxes_) {
  visit_wide_floating(clouds.dtype, [&](auto element) {
    using T = decltype(element);
    for (int level = 1; level <= top_of(levels_); ++level) {
      launch_warps(fit_boxes<T>, levels_.size(level), view<T>(), level);
    }
  });
}

}  // namespace opwheel::kernels::cuda

#include "kernels/points/clouds.h"

#include <algorithm>
#include <cmath>

#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

template <class T>
void fill_points(const T* points, int64_t dims, const PointList& list, int64_t block, T* values,
                 int64_t* ids) {
  const int64_t first = block * kBlockSize, count = min<int64_t>(kBlockSize, list.count - first);
  if (count < kBlockSize) {
    std::fill_n(values, dims * kBlockSize, NAN);
    std::fill_n(ids, kBlockSize, INT64_MAX);
  }
  for (int64_t i = 0; i < count; ++i) {
    ids[i] = list.id(first + i);
    const T* const point = points + ids[i] * dims;
    for (int64_t dim = 0; dim < dims; ++dim) values[dim * kBlockSize + i] = point[dim];
  }
}

// `length` is that of a dimension's values in the block below.
template <class T>
void fill_box(const T* inside, int64_t dims, int64_t length, T* place) {
  constexpr int N = kLanes<T>;
  for (int64_t dim = 0; dim < dims; ++dim, inside += length) {
    // A block's first place is never spare, and in this order NaN in any other is passed over.
    auto low = splat<N>(inside[0]), high = low;
    for (int64_t i = 0; i < length; i += N) {
      low = min(load<N>(inside + i), low), high = max(load<N>(inside + i), high);
    }
    place[2 * dim * kBlockSize] = lowest_of<T>(low);
    place[(2 * dim + 1) * kBlockSize] = highest_of<T>(high);
  }
}

}  // namespace

PointTree::PointTree(const Clouds& clouds, const PointList& list, bool with_boxes)
    : dtype_(clouds.dtype),
      dims_(clouds.dims),
      levels_{{blocks_for(list.count), nullptr, nullptr}} {
  int64_t box_blocks = 0;
  while (with_boxes && levels_.back().blocks > 1) {
    levels_.push_back({blocks_for(levels_.back().blocks), nullptr, nullptr});
    box_blocks += levels_.back().blocks;
  }
  values_ = scratch<char>(levels_[0].blocks + 2 * box_blocks, dims_, kBlockSize, size_of(dtype_));
  ids_ = scratch<int64_t>(levels_[0].blocks + box_blocks, kBlockSize);
  visit_wide_floating(dtype_, [&](auto element) {
    fill(static_cast<const decltype(element)*>(clouds.points), list);
  });
}

template <class T>
void PointTree::fill(const T* points, const PointList& list) {
  T* values = reinterpret_cast<T*>(values_.get());
  int64_t* ids = ids_.get();
  for (size_t level = 0; level < levels_.size(); ++level) {
    levels_[level].values = values;
    levels_[level].ids = ids;
    const int64_t per_block = (level == 0 ? 1 : 2) * dims_ * kBlockSize;
    const auto fill_boxes = [&](int64_t block, T* own, int64_t* own_ids) {
      const TreeLevel& below = levels_[level - 1];
      const int64_t length = (level == 1 ? 1 : 2) * kBlockSize;
      std::fill_n(own, per_block, NAN);
      std::fill_n(own_ids, kBlockSize, INT64_MAX);
      for (int64_t i = 0, box = block * kBlockSize; i < kBlockSize && box < below.blocks;
           ++i, ++box) {
        fill_box(static_cast<const T*>(below.values) + box * dims_ * length, dims_, length,
                 own + i);
        for (int64_t k = 0; k < (level == 1 ? 1 : kBlockSize); ++k) {
          own_ids[i] = min(own_ids[i], below.ids[box * kBlockSize + k]);
        }
      }
    };
    const int64_t cost = level == 0 ? per_block : kBlockSize * per_block / 4;
    parallel_for(levels_[level].blocks, cost, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        T* const own = values + block * per_block;
        level == 0 ? fill_points(points, dims_, list, block, own, ids + block * kBlockSize)
                   : fill_boxes(block, own, ids + block * kBlockSize);
      }
    });
    values += levels_[level].blocks * per_block;
    ids += levels_[level].blocks * kBlockSize;
  }
}

}  // namespace opwheel::kernels

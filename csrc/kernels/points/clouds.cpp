#include "kernels/points/clouds.h"

#include <algorithm>
#include <cmath>

namespace opwheel::kernels {
namespace {

int64_t blocks_for(int64_t count) { return (count + kBlockSize - 1) / kBlockSize; }

}  // namespace

bool boxes_can_prune(int64_t points, int64_t dims) {
  // The sort and the search number a cloud's points in 32 bits.
  if (points > INT32_MAX) return false;
  return dims >= 1 && dims <= 12 && points >= std::max<int64_t>(64, int64_t{4} << dims);
}

PointTree::PointTree(const Clouds& clouds, const int64_t* ids, int64_t count, bool with_boxes)
    : dtype_(clouds.dtype), dims_(clouds.dims), levels_{{blocks_for(count), nullptr, nullptr}} {
  int64_t box_blocks = 0;
  while (with_boxes && levels_.back().blocks > 1) {
    levels_.push_back({blocks_for(levels_.back().blocks), nullptr, nullptr});
    box_blocks += levels_.back().blocks;
  }
  values_ = scratch<char>(levels_[0].blocks + 2 * box_blocks, dims_, kBlockSize, size_of(dtype_));
  ids_ = scratch<int64_t>(levels_[0].blocks + box_blocks, kBlockSize);
  visit_wide_floating(dtype_, [&](auto element) {
    fill(static_cast<const decltype(element)*>(clouds.points), ids, count);
  });
}

template <class T>
void PointTree::fill(const T* points, const int64_t* ids, int64_t count) {
  T* values = reinterpret_cast<T*>(values_.get());
  int64_t* own_ids = ids_.get();
  for (size_t level = 0; level < levels_.size(); ++level) {
    levels_[level].values = values;
    levels_[level].ids = own_ids;
    const int64_t sides = level == 0 ? 1 : 2, places = levels_[level].blocks * kBlockSize;
    for (int64_t i = 0; i < places; ++i) {
      T* place = values + i / kBlockSize * dims_ * sides * kBlockSize + i % kBlockSize;
      if (i >= count) {
        own_ids[i] = INT64_MAX;
        for (int64_t k = 0; k < dims_ * sides; ++k) place[k * kBlockSize] = NAN;
      } else if (level == 0) {
        own_ids[i] = ids[i];
        for (int64_t dim = 0; dim < dims_; ++dim)
          place[dim * kBlockSize] = points[ids[i] * dims_ + dim];
      } else {
        const TreeLevel& below = levels_[level - 1];
        own_ids[i] =
            *std::min_element(below.ids + i * kBlockSize, below.ids + (i + 1) * kBlockSize);
        const int64_t length = (level == 1 ? 1 : 2) * kBlockSize;
        const T* inside = static_cast<const T*>(below.values) + i * dims_ * length;
        for (int64_t dim = 0; dim < dims_; ++dim, inside += length) {
          // A block's first place is never spare, and these two pass over NaN in any other.
          place[2 * dim * kBlockSize] = *std::min_element(inside, inside + length);
          place[(2 * dim + 1) * kBlockSize] = *std::max_element(inside, inside + length);
        }
      }
    }
    values += places * dims_ * sides;
    own_ids += places;
    count = levels_[level].blocks;
  }
}

}  // namespace opwheel::kernels

#include "kernels/points/clouds.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

template <class T>
class KdSorter {
 public:
  struct Item {
    T key;
    int64_t id;
  };
  struct Range {
    Item *first, *last;
  };

  explicit KdSorter(const Clouds& clouds)
      : points_(static_cast<const T*>(clouds.points)), dims_(clouds.dims) {}

  // Large ranges are split once a round, so that one cloud keeps all threads busy.
  void sort(std::vector<Range> ranges) const {
    constexpr int64_t kLargestForOneThread = 2048;
    while (!ranges.empty()) {
      std::vector<Range> halves(2 * ranges.size());
      int64_t total = 0;
      for (const Range& range : ranges) total += range.last - range.first;
      parallel_for(ranges.size(), 32 * total / ranges.size(), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const Range range = ranges[i];
          if (range.last - range.first <= kLargestForOneThread) {
            sort_whole(range);
          } else {
            Item* middle = split(range);
            halves[2 * i] = {range.first, middle};
            halves[2 * i + 1] = {middle, range.last};
          }
        }
      });
      halves.erase(
          std::remove_if(halves.begin(), halves.end(), [](Range half) { return !half.first; }),
          halves.end());
      ranges = std::move(halves);
    }
  }

 private:
  void sort_whole(Range range) const {
    if (range.last - range.first <= kBlockSize) return;
    Item* middle = split(range);
    sort_whole({range.first, middle});
    sort_whole({middle, range.last});
  }

  // Near the median, at the edge of a box. Ties go by id, so that among many equal points a search
  // can pass over the later ones.
  Item* split(Range range) const {
    const int64_t count = range.last - range.first, dim = widest_dim(range);
    for (Item* item = range.first; item < range.last; ++item)
      item->key = points_[item->id * dims_ + dim];
    int64_t box = kBlockSize;
    while (box * kBlockSize < count) box *= kBlockSize;
    Item* middle = range.first + ((count + box - 1) / box + 1) / 2 * box;
    std::nth_element(range.first, middle, range.last, [](const Item& a, const Item& b) {
      return a.key < b.key || (a.key == b.key && a.id < b.id);
    });
    return middle;
  }

  // Judged from a sample.
  int64_t widest_dim(Range range) const {
    const int64_t count = range.last - range.first, step = count / 64 + 1;
    int64_t widest = 0;
    T widest_extent = 0;
    for (int64_t dim = 0; dim < dims_; ++dim) {
      T low = INFINITY, high = -INFINITY;
      for (int64_t i = 0; i < count; i += step) {
        const T value = points_[range.first[i].id * dims_ + dim];
        low = std::min(low, value);
        high = std::max(high, value);
      }
      if (high - low > widest_extent) widest = dim, widest_extent = high - low;
    }
    return widest;
  }

  const T* points_;
  int64_t dims_;
};

int64_t blocks_for(int64_t count) { return (count + kBlockSize - 1) / kBlockSize; }

}  // namespace

bool boxes_can_prune(int64_t points, int64_t dims) {
  return dims >= 1 && dims <= 12 && points >= std::max<int64_t>(64, int64_t{4} << dims);
}

std::vector<int64_t> kd_order(const Clouds& clouds, const std::vector<bool>& chosen) {
  const int64_t first = clouds.ptr[0];
  std::vector<int64_t> order(clouds.ptr[clouds.count] - first);
  std::iota(order.begin(), order.end(), first);
  if (std::count(chosen.begin(), chosen.end(), true) == 0) return order;
  visit_wide_floating(clouds.dtype, [&](auto element) {
    using Sorter = KdSorter<decltype(element)>;
    const auto items = scratch<typename Sorter::Item>(static_cast<int64_t>(order.size()));
    for (size_t i = 0; i < order.size(); ++i) items[i].id = order[i];
    std::vector<typename Sorter::Range> ranges;
    for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
      auto* start = items.get() + (clouds.ptr[cloud] - first);
      if (chosen[cloud]) ranges.push_back({start, start + clouds.size(cloud)});
    }
    Sorter(clouds).sort(std::move(ranges));
    for (size_t i = 0; i < order.size(); ++i) order[i] = items[i].id;
  });
  return order;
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

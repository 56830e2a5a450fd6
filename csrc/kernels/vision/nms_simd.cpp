#include <limits>

#include "kernels/common/simd.h"
#include "kernels/vision/exact_box.h"
#include "kernels/vision/nms.h"
#include "kernels/vision/nms_rules.h"

namespace opwheel::kernels {
namespace {

// Unused places hold NaN, which suppresses nothing.
template <class T>
struct KeptBlock {
  T x1[kKeptBlock], y1[kKeptBlock], x2[kKeptBlock], y2[kKeptBlock], area[kKeptBlock];
};
static_assert(sizeof(KeptBlock<float>) == kKeptBlock * kKeptFields * sizeof(float));

// Whether `test(intersection, union)` holds for `box` and any box of the block.
template <class T, class Test>
inline bool any_overlap(const KeptBlock<T>& kept, const UprightBox<T>& box, const Test& test) {
  constexpr int N = kLanes<T>;
  using V = Vec<T, N>;
  const UprightBox<V> own(splat<N>(box.low[0]), splat<N>(box.low[1]), splat<N>(box.high[0]),
                          splat<N>(box.high[1]));
  decltype(V{} < V{}) found{};
  OPWHEEL_UNROLL
  for (int i = 0; i < kKeptBlock; i += N) {
    const V shared = shared_area(own, {load<N>(kept.x1 + i), load<N>(kept.y1 + i),
                                       load<N>(kept.x2 + i), load<N>(kept.y2 + i)});
    found |= test(shared, load<N>(kept.area + i) + box.area() - shared);
  }
  return any(found);
}

template <class T>
inline bool is_suppressed(const KeptBlock<T>& block, const UprightBox<T>& box, T threshold) {
  const auto is_near = [=](auto shared, auto both) { return may_exceed(shared, both, threshold); };
  const auto is_over = [=](auto shared, auto both) { return exceeds(shared, both, threshold); };
  const bool can_rule_out = threshold > 0;
  return (!can_rule_out || any_overlap(block, box, is_near)) && any_overlap(block, box, is_over);
}

template <class T>
void put(KeptBlock<T>* blocks, int64_t position, const UprightBox<T>& box) {
  constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  KeptBlock<T>& block = blocks[position / kKeptBlock];
  const int64_t place = position % kKeptBlock;
  for (int64_t j = 0; place == 0 && j < kKeptBlock; ++j) {
    block.x1[j] = block.y1[j] = block.x2[j] = block.y2[j] = block.area[j] = kNaN;
  }
  block.x1[place] = box.low[0];
  block.y1[place] = box.low[1];
  block.x2[place] = box.high[0];
  block.y2[place] = box.high[1];
  block.area[place] = box.area();
}

// Spreads boxes over cells by their centres. Any cell would be right, so outliers take the edge.
template <class T>
class Grid {
 public:
  Grid(const T* boxes, const int64_t* candidates, int64_t count, bool has_cells) {
    while (has_cells && (side_ + 1) * (side_ + 1) * kCandidatesPerCell <= count) ++side_;
    // Finding a box's cell costs more than so few would save.
    if (side_ < 3) side_ = 1;
    for (int axis = 0; axis < 2 && side_ > 1; ++axis) {
      // The extent of a sample, less its two extremes.
      constexpr int kSample = 64;
      constexpr T kFar = std::numeric_limits<T>::infinity();
      T lowest = kFar, low = kFar, highest = -kFar, high = -kFar;
      for (int i = 0; i < kSample; ++i) {
        const T at = centre(UprightBox<T>(boxes + 4 * candidates[count / kSample * i]), axis);
        low = min(max(lowest, at), low), lowest = min(at, lowest);
        high = max(min(highest, at), high), highest = max(at, highest);
      }
      start_[axis] = low;
      scale_[axis] = side_ / (high - low);
    }
  }

  int64_t cells() const { return side_ * side_; }

  int64_t cell_of(const UprightBox<T>& box) const {
    const auto along = [&](int axis) {
      // In this order, max drops a NaN.
      const T at = max((centre(box, axis) - start_[axis]) * scale_[axis], T{0});
      return static_cast<int64_t>(min(at, static_cast<T>(side_ - 1)));
    };
    return side_ == 1 ? 0 : along(1) * side_ + along(0);
  }

 private:
  static T centre(const UprightBox<T>& box, int axis) { return box.low[axis] + box.high[axis]; }

  int64_t side_ = 1;
  T start_[2] = {}, scale_[2] = {};
};

// The boxes that are kept so far. A candidate meets only the cells whose boxes reach it. A cell
// takes its blocks as it needs them, so that the rest of the workspace is never touched.
template <class T>
class KeptBoxes {
 public:
  KeptBoxes(const T* boxes, const int64_t* candidates, int64_t count, T threshold, void* workspace)
      // Below 0, boxes that lie apart suppress each other too.
      : grid_(boxes, candidates, count, threshold >= 0),
        threshold_(threshold),
        bounds_(static_cast<KeptBlock<T>*>(workspace)) {
    constexpr T kFar = std::numeric_limits<T>::infinity();
    const int64_t cells = grid_.cells();
    cells_ = reinterpret_cast<Cell*>(bounds_ + blocks_for(cells));
    later_ = reinterpret_cast<int64_t*>(cells_ + cells);
    const int64_t link_bytes =
        cells * sizeof(Cell) + (count / kKeptBlock + cells) * sizeof(*later_);
    blocks_ = bounds_ + blocks_for(cells) + link_bytes / sizeof(KeptBlock<T>) + 1;
    for (int64_t cell = 0; cell < cells; ++cell) {
      put(bounds_, cell, {kFar, kFar, -kFar, -kFar});
      cells_[cell] = {kNone, kNone, 0};
    }
  }

  // How many blocks the boxes have met since the last call.
  int64_t take_work() { return std::exchange(work_, 0); }

  // Gives false if a kept box suppresses it.
  bool add(const UprightBox<T>& box) {
    constexpr int N = kLanes<T>;
    const int64_t own = grid_.cell_of(box), cells = grid_.cells();
    if (suppresses(own, box)) return false;
    work_ += cells / kKeptBlock;
    for (int64_t first = 0; first < cells && cells > 1; first += N) {
      const KeptBlock<T>& block = bounds_[first / kKeptBlock];
      const int64_t at = first % kKeptBlock;
      unsigned reached =
          bits_of((load<N>(block.x1 + at) < box.high[0]) & (load<N>(block.x2 + at) > box.low[0]) &
                  (load<N>(block.y1 + at) < box.high[1]) & (load<N>(block.y2 + at) > box.low[1]));
      for (; reached; reached &= reached - 1) {
        const int64_t cell = first + __builtin_ctz(reached);
        if (cell != own && suppresses(cell, box)) return false;
      }
    }

    // Boxes without area all suppress the same ones, and those whose area is NaN none.
    if (box.area() != box.area() || (box.area() == 0 && std::exchange(has_flat_, true)))
      return true;
    append(cells_[own], box);
    // In this order they pass over NaN, with which a box suppresses nothing.
    KeptBlock<T>& block = bounds_[own / kKeptBlock];
    const int64_t at = own % kKeptBlock;
    block.x1[at] = min(box.low[0], block.x1[at]), block.x2[at] = max(box.high[0], block.x2[at]);
    block.y1[at] = min(box.low[1], block.y1[at]), block.y2[at] = max(box.high[1], block.y2[at]);
    return true;
  }

 private:
  static constexpr int64_t kNone = -1;

  struct Cell {
    int64_t first_block, last_block, count;
  };

  static int64_t blocks_for(int64_t count) { return (count + kKeptBlock - 1) / kKeptBlock; }

  bool suppresses(int64_t cell, const UprightBox<T>& box) {
    for (int64_t block = cells_[cell].first_block; block != kNone; block = later_[block]) {
      ++work_;
      if (is_suppressed(blocks_[block], box, threshold_)) return true;
    }
    return false;
  }

  void append(Cell& cell, const UprightBox<T>& box) {
    if (cell.count % kKeptBlock == 0) {
      (cell.count == 0 ? cell.first_block : later_[cell.last_block]) = used_blocks_;
      cell.last_block = used_blocks_++;
      later_[cell.last_block] = kNone;
    }
    put(blocks_ + cell.last_block, cell.count++ % kKeptBlock, box);
  }

  Grid<T> grid_;
  T threshold_;
  KeptBlock<T>* bounds_;  // of each cell's boxes
  Cell* cells_;
  int64_t* later_;  // for each block, the next one of its cell
  KeptBlock<T>* blocks_;
  int64_t used_blocks_ = 0, work_ = 0;
  bool has_flat_ = false;
};

template <class T>
[[gnu::noinline]] bool any_suppresses(const T* boxes, const int64_t* first, const int64_t* last,
                                      int64_t candidate, T threshold) {
  const UprightBox<T> box(boxes + 4 * candidate);
  for (; first < last; ++first) {
    const UprightBox<T> better(boxes + 4 * *first);
    if ((threshold < 0 || may_overlap(better, box)) && iou_at_any_size(better, box) > threshold)
      return true;
  }
  return false;
}

// The vector loops are for pairs of ordinary boxes. `survivors` lists those from its start, and
// the others from its end.
template <class T>
int64_t suppress_boxes(const T* boxes, T threshold, const int64_t* candidates, int64_t count,
                       bool may_stop, void* workspace, int64_t* survivors, bool* kept) {
  KeptBoxes<T> so_far(boxes, candidates, count, threshold, workspace);
  int64_t *const end = survivors ? survivors + count : nullptr, *ordinary_end = survivors,
                 *unusual = end;
  // In blocks: about what a box costs in a tree, and what the grid may spend beyond that.
  constexpr int64_t kWorkInTree = 20, kMostCredit = 4096;
  for (int64_t i = 0, credit = kMostCredit; i < count; ++i) {
    credit = min(credit + kWorkInTree - so_far.take_work() - (end - unusual), kMostCredit);
    if (may_stop && credit < 0) return i;
    constexpr int64_t kAhead = 8;
    __builtin_prefetch(boxes + 4 * candidates[min(i + kAhead, count - 1)]);
    const int64_t candidate = candidates[i];
    if (unusual < end && any_suppresses(boxes, unusual, end, candidate, threshold)) continue;
    const UprightBox<T> box(boxes + 4 * candidate);
    if (!survivors || is_ordinary(box)) {
      if (!so_far.add(box)) continue;
      if (survivors) *ordinary_end++ = candidate;
    } else {
      credit -= ordinary_end - survivors;
      if (any_suppresses(boxes, survivors, ordinary_end, candidate, threshold)) continue;
      *--unusual = candidate;
    }
    kept[candidate] = true;
  }
  return count;
}

}  // namespace

template <>
int64_t suppress_in_grid<kIsa>(const Detections& detections, double iou_threshold,
                               const int64_t* candidates, int64_t count, bool may_stop,
                               void* workspace, int64_t* survivors, bool* kept) {
  int64_t walked = 0;
  visit_wide_floating(detections.box_dtype, [&](auto element) {
    using T = decltype(element);
    walked = suppress_boxes(static_cast<const T*>(detections.boxes), rounded_down<T>(iou_threshold),
                            candidates, count, may_stop, workspace, survivors, kept);
  });
  return walked;
}

}  // namespace opwheel::kernels

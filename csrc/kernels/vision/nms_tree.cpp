#include "kernels/vision/nms_tree.h"

#include <algorithm>

namespace opwheel::kernels {

void suppress_in_tree(const Rivals& rivals, const int64_t* ids, bool* kept) {
  if (rivals.count == 0) return;
  const int64_t ends[] = {0, rivals.count};
  const Clouds boxes{rivals.dtype, rivals.boxes, 4, ends, 1, false, 0};
  PointList list{0, rivals.count};
  auto order = put_in_kd_order(boxes, {&list});
  const PointTree tree(boxes, list, true);
  const TreeView view = tree.view();
  // The tree has the ids now, so the order's memory can hold its inverse.
  for (int32_t place = 0; place < rivals.count; ++place) order[view.levels[0].ids[place]] = place;

  constexpr int kMostLevels = 8;
  const auto all_bits = scratch<uint16_t>(2 * view.levels[0].blocks + kMostLevels);
  uint16_t *bits[kMostLevels], *next = all_bits.get();
  for (int64_t level = 0, used = rivals.count; level < view.height; ++level) {
    bits[level] = next;
    next = std::fill_n(next, view.levels[level].blocks, 0xffff);
    next[-1] >>= view.levels[level].blocks * kBlockSize - used;
    used = view.levels[level].blocks;
  }
  OPWHEEL_FOR_CPU(decide_all)(rivals, view, {order.get(), bits}, ids, kept);
}

}  // namespace opwheel::kernels

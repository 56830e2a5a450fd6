// Non-maximum suppression where many boxes are kept.
//
// A box is a point of 4 coordinates in a tree: see Note [Point trees]. The IoU of two boxes is at
// most that of their sides along either axis. So a kept box can suppress only points near its own,
// whatever the sizes, and it meets only those that are still undecided.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {

// Boxes are numbered by rank.
struct Rivals {
  DType dtype;
  const void* boxes;  // [count, 4]: upright and finite, and no side is negative
  int64_t count;
  double threshold;  // not negative
  // If given, it decides, and the threshold only rules pairs out by their sides. Without it, all
  // boxes are ordinary.
  bool (*suppresses)(const void* context, int64_t better, int64_t worse);
  const void* context;
};

// Sets kept[ids[rank]] for each box that survives.
void suppress_in_tree(const Rivals& rivals, const int64_t* ids, bool* kept);

struct Undecided {
  const int32_t* places;  // in the tree, by rank
  // For each block of each level, a bit for each place that has an undecided box in or below it.
  uint16_t* const* bits;
};

template <Isa>
void decide_all(const Rivals& rivals, const TreeView& tree, const Undecided& undecided,
                const int64_t* ids, bool* kept);

}  // namespace opwheel::kernels

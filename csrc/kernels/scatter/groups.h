// How the scatter family says which members belong to which group.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// Members lie in a [batches, members, width] tensor, and groups in a [batches, groups, width] one.
struct Extents {
  int64_t batches, members, groups, width;
};

// An index that names each member's group: [batches or 1, members, width or 1].
struct GroupIndex : Extents {
  const int64_t* index;
  bool per_batch, per_column;
  bool sorted;  // along the members; false if per_column

  OPWHEEL_PORTABLE int64_t index_batches() const { return per_batch ? batches : 1; }
  OPWHEEL_PORTABLE int64_t index_width() const { return per_column ? width : 1; }
  OPWHEEL_PORTABLE const int64_t* of_batch(int64_t batch) const {
    return index + (per_batch ? batch : 0) * members * index_width();
  }
};

// Pointers to runs of members: [batches or 1, groups + 1].
struct Segments : Extents {
  const int64_t* ptr;
  bool per_batch;
  int64_t longest = INT64_MAX;  // no run has more members

  OPWHEEL_PORTABLE const int64_t* of_batch(int64_t batch) const {
    return ptr + (per_batch ? batch : 0) * (groups + 1);
  }
};

}  // namespace opwheel::kernels

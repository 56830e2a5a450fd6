// Finds an element's place among members and groups, for kernels with a thread for each element.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels::cuda {

OPWHEEL_PORTABLE inline int64_t member_elements(const Extents& extents) {
  return extents.batches * extents.members * extents.width;
}

OPWHEEL_PORTABLE inline int64_t group_elements(const Extents& extents) {
  return extents.batches * extents.groups * extents.width;
}

struct Place {
  int64_t batch, row, column;
};

// In a [batches, rows, width] tensor. Division is slow, and most calls have one batch.
__device__ inline Place place_of(int64_t element, int64_t rows, int64_t width) {
  const int64_t line = width == 1 ? element : element / width;
  const int64_t batch = line < rows ? 0 : line / rows;
  return {batch, line - batch * rows, element - line * width};
}

// The element of the groups that an element of the members belongs to, or -1 for an index of -1.
__device__ inline int64_t group_element(const GroupIndex& groups, int64_t element) {
  const Place place = place_of(element, groups.members, groups.width);
  const int64_t group = groups.of_batch(
      place.batch)[groups.per_column ? place.row * groups.width + place.column : place.row];
  return group < 0 ? -1 : (place.batch * groups.groups + group) * groups.width + place.column;
}

// The shape that the index itself has, in which each element has an index value of its own.
inline GroupIndex own_shape_of(GroupIndex groups) {
  groups.batches = groups.index_batches();
  groups.width = groups.index_width();
  return groups;
}

}  // namespace opwheel::kernels::cuda

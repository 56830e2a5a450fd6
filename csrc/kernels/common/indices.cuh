// The CUDA twins of indices.h, for other kernels.
#pragma once

#include <algorithm>

#include "kernels/common/indices.h"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {

void pointers_from_sorted(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr);
// Unlike its twin, it also writes -1 for each member of no group.
void index_from_pointers(const int64_t* ptr, int64_t groups, int64_t count, int64_t* index);
void sort_by_group(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr,
                   int64_t* order);

// How many of the sorted values are below `limit`.
__device__ inline int64_t count_below(const int64_t* sorted, int64_t count, int64_t limit) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (sorted[middle] < limit) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The g with ptr[g] <= member < ptr[g + 1], or -1.
__device__ inline int64_t group_of(const int64_t* ptr, int64_t groups, int64_t member) {
  const int64_t group = count_below(ptr, groups + 1, member + 1) - 1;
  return group < groups ? group : -1;
}

// The same in fewer steps, for a whole warp in which each run of `lanes` has the same arguments.
// That is a power of two.
__device__ inline int64_t group_found_together(const int64_t* ptr, int64_t groups, int64_t member,
                                               int lanes) {
  const int place = lane() & (lanes - 1), shift = __popc((lanes - 1) | 1);
  const unsigned team = kAllLanes >> (kWarp - lanes) << (lane() - place);
  int64_t low = 0, high = groups + 1;
  while (ballot(low < high)) {
    const int64_t step = ((high - low - 1) >> shift) + 1, probe = low + (place + 1) * step - 1;
    const int below = __popc(ballot(low < high && probe < high && ptr[probe] <= member) & team);
    low += below * step;
    if (below < lanes && step > 0) high = std::min(high, low + step - 1);
  }
  return low <= groups ? low - 1 : -1;
}

}  // namespace opwheel::kernels::cuda

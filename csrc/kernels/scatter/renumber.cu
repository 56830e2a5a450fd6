// A line is the ids of one batch and column. The lines are laid end to end and sorted together.
// The sort is stable, so the positions of each id rise, and a search finds its first in any line.
#include "kernels/common/indices.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/scatter/groups.cuh"
#include "kernels/scatter/renumber.h"

namespace opwheel::kernels::cuda {
namespace {

__device__ int64_t start_of_line(const GroupIndex& own, Place place) {
  return (place.batch * own.width + place.column) * own.members;
}

__global__ void lay_out_lines(GroupIndex own, uint64_t* keys) {
  for (const int64_t i : each_thread(member_elements(own))) {
    const Place place = place_of(i, own.members, own.width);
    keys[start_of_line(own, place) + place.row] = own.index[i];
  }
}

__global__ void find_first_members(GroupIndex own, const int64_t* ids, const int64_t* positions,
                                   int64_t* numbers) {
  const int64_t count = member_elements(own);
  for (const int64_t i : each_thread(count)) {
    const int64_t start = start_of_line(own, place_of(i, own.members, own.width));
    const int64_t first = count_below(ids, count, own.index[i]);
    const int64_t equal = count_below(ids + first, count - first, own.index[i] + 1);
    numbers[i] = positions[first + count_below(positions + first, equal, start)] - start;
  }
}

}  // namespace

void renumber_groups(const GroupIndex& groups, int64_t* numbers) {
  const GroupIndex own = own_shape_of(groups);
  const int64_t count = member_elements(own);
  if (count == 0) return;
  const Scratch<uint64_t> keys(count);
  const Scratch<int64_t> ids(count), positions(count);
  launch_threads(lay_out_lines, count, own, keys.get());
  stable_sort(keys.get(), nullptr, count, bits_below(groups.groups),
              {reinterpret_cast<uint64_t*>(ids.get()), positions.get()});
  launch_threads(find_first_members, count, own, ids.get(), positions.get(), numbers);
}
OPWHEEL_CUDA_TWIN(renumber_groups);

}  // namespace opwheel::kernels::cuda

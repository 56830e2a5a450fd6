#include "kernels/common/indices.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/scatter/gather.h"
#include "kernels/scatter/groups.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Calls `body(unit, width)` with the largest unit that whole rows can be copied in.
template <class Body, class... Pointers>
void visit_row_unit(DType dtype, int64_t width, const Body& body, Pointers... pointers) {
  const int64_t bytes = width * size_of(dtype);
  if (bytes % 16 == 0 && are_aligned(16, pointers...)) return body(Pack<uint64_t, 2>{}, bytes / 16);
  visit_bits(dtype, [&](auto bits) { body(bits, width); });
}

// An index of -1 stands for no group.
template <class T>
__global__ void copy_from_groups(GroupIndex groups, const T* __restrict__ src,
                                 const T* __restrict__ initial, T* __restrict__ out) {
  for (const int64_t i : each_thread(member_elements(groups))) {
    const int64_t from = group_element(groups, i);
    out[i] = from >= 0 ? src[from] : initial ? initial[i] : T{};
  }
}

template <class T>
__global__ void copy_from_strided(GroupIndex groups, GroupStrides strides, const T* src, T* out) {
  for (const int64_t i : each_thread(member_elements(groups))) {
    const Place from = place_of(group_element(groups, i), groups.groups, groups.width);
    out[i] =
        src[from.batch * strides.batch + from.row * strides.group + from.column * strides.column];
  }
}

__global__ void index_segments(Segments segments, int64_t count, int64_t* index) {
  for (const int64_t i : each_thread(count)) {
    index[i] =
        group_of(segments.of_batch(i / segments.members), segments.groups, i % segments.members);
  }
}

template <class T>
__global__ void copy_for_first_members(GroupIndex groups, const T* src, T* out) {
  for (const int64_t i : each_thread(member_elements(groups))) {
    const int64_t at = group_element(groups, i);
    if (i < groups.width || at != group_element(groups, i - groups.width)) out[at] = src[at];
  }
}

// The winner's element for the groups' element `i`, or -1.
__device__ int64_t winner_element(const Extents& extents, const int64_t* arg, int64_t i) {
  const Place place = place_of(i, extents.groups, extents.width);
  const int64_t member = arg[i];
  if (member < 0 || member >= extents.members) return -1;
  return (place.batch * extents.members + member) * extents.width + place.column;
}

template <class T>
__global__ void copy_from_winners(Extents extents, const int64_t* arg, const T* src, T* out) {
  for (const int64_t i : each_thread(group_elements(extents))) {
    const int64_t from = winner_element(extents, arg, i);
    out[i] = from < 0 ? 0 : src[from];
  }
}

template <class T>
__global__ void copy_to_winners(Extents extents, const int64_t* arg, const T* src, T* out) {
  for (const int64_t i : each_thread(group_elements(extents))) {
    const int64_t to = winner_element(extents, arg, i);
    if (to >= 0) out[to] = src[i];
  }
}

}  // namespace

void gather(const GroupIndex& groups, DType dtype, const void* src, void* out) {
  const auto copy = [&](auto unit, int64_t width) {
    GroupIndex in_units = groups;
    in_units.width = width;
    launch_threads(copy_from_groups<decltype(unit)>, member_elements(in_units), in_units, src,
                   nullptr, out);
  };
  if (groups.per_column) return visit_bits(dtype, [&](auto bits) { copy(bits, groups.width); });
  visit_row_unit(dtype, groups.width, copy, src, out);
}
OPWHEEL_CUDA_TWIN(gather);

void gather_strided(const GroupIndex& groups, GroupStrides strides, DType dtype, const void* src,
                    void* out) {
  visit_bits(dtype, [&](auto bits) {
    launch_threads(copy_from_strided<decltype(bits)>, member_elements(groups), groups, strides, src,
                   out);
  });
}
OPWHEEL_CUDA_TWIN(gather_strided);

// Searches once for each member, and not for each element.
void gather_segments(const Segments& segments, DType dtype, const void* src, const void* initial,
                     void* out) {
  if (member_elements(segments) == 0) return;
  const int64_t count = (segments.per_batch ? segments.batches : 1) * segments.members;
  const Scratch<int64_t> index(count);
  launch_threads(index_segments, count, segments, count, index.get());
  const auto copy = [&](auto unit, int64_t width) {
    const GroupIndex groups{{segments.batches, segments.members, segments.groups, width},
                            index.get(),
                            segments.per_batch,
                            false,
                            false};
    launch_threads(copy_from_groups<decltype(unit)>, member_elements(groups), groups, src, initial,
                   out);
  };
  visit_row_unit(dtype, segments.width, copy, src, initial, out);
}
OPWHEEL_CUDA_TWIN(gather_segments);

void copy_filled_groups(const GroupIndex& groups, DType dtype, const void* src, void* out) {
  visit_bits(dtype, [&](auto bits) {
    launch_threads(copy_for_first_members<decltype(bits)>, member_elements(groups), groups, src,
                   out);
  });
}
OPWHEEL_CUDA_TWIN(copy_filled_groups);

void read_winners(const Extents& extents, const int64_t* arg, DType dtype, const void* src,
                  void* out) {
  visit_bits(dtype, [&](auto bits) {
    launch_threads(copy_from_winners<decltype(bits)>, group_elements(extents), extents, arg, src,
                   out);
  });
}
OPWHEEL_CUDA_TWIN(read_winners);

void write_winners(const Extents& extents, const int64_t* arg, DType dtype, const void* src,
                   void* out) {
  fill_zero(out, member_elements(extents) * size_of(dtype));
  visit_bits(dtype, [&](auto bits) {
    launch_threads(copy_to_winners<decltype(bits)>, group_elements(extents), extents, arg, src,
                   out);
  });
}
OPWHEEL_CUDA_TWIN(write_winners);

}  // namespace opwheel::kernels::cuda

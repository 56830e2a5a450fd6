#include "kernels/common/combine.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/scatter/groups.cuh"
#include "kernels/scatter/mean.cuh"

namespace opwheel::kernels::cuda {
namespace {

// A run of equal neighbours counts with one atomic, so that a sorted index does not queue up.
__global__ void count_members(GroupIndex own, int64_t* sizes) {
  const int64_t count = member_elements(own);
  for (const int64_t warp : each_warp(divide_up(count, kWarp))) {
    const int64_t i = warp * kWarp + lane();
    const int64_t group = i < count ? group_element(own, i) : -1;
    const int64_t before = from_lane(group, (lane() - 1) & (kWarp - 1));
    const bool leads = lane() == 0 || group != before;
    const unsigned later_leaders = ballot(leads) >> lane() >> 1;
    const int run = later_leaders ? __ffs(later_leaders) : kWarp - lane();
    if (leads && group >= 0) atomic_add(sizes + group, int64_t{run});
  }
}

struct CountedSizes {
  __device__ int64_t operator()(Place place) const {
    const int64_t row = (own.per_batch ? place.batch : 0) * own.groups + place.row;
    return sizes[row * own.width + (own.per_column ? place.column : 0)];
  }

  GroupIndex own;
  const int64_t* sizes;
};

struct SegmentSizes {
  __device__ int64_t operator()(Place place) const {
    const int64_t* ends = segments.of_batch(place.batch) + place.row;
    return ends[1] - ends[0];
  }

  Segments segments;
};

template <class T, class SizeOf>
__global__ void divide_elements(Extents extents, Reduce rounding, const T* sums, T* out,
                                SizeOf size_of_group) {
  for (const int64_t i : each_thread(group_elements(extents))) {
    const int64_t size = size_of_group(place_of(i, extents.groups, extents.width));
    out[i] = narrow<T>(mean_of<Wide<T>>(widen(sums[i]), size, rounding));
  }
}

template <class SizeOf>
void divide(const Extents& extents, Reduce rounding, DType dtype, const void* sums, void* out,
            const SizeOf& size_of_group) {
  visit_floating_or_int64(dtype, [&](auto element) {
    launch_threads(divide_elements<decltype(element), SizeOf>, group_elements(extents), extents,
                   rounding, sums, out, size_of_group);
  });
}

}  // namespace

void divide_by_group_size(const GroupIndex& groups, Reduce rounding, DType dtype, const void* sums,
                          void* out) {
  const GroupIndex own = own_shape_of(groups);
  const Scratch<int64_t> sizes(group_elements(own));
  fill_zero(sizes.get(), group_elements(own) * sizeof(int64_t));
  launch_threads(count_members, member_elements(own), own, sizes.get());
  divide(groups, rounding, dtype, sums, out, CountedSizes{own, sizes.get()});
}
OPWHEEL_CUDA_TWIN(divide_by_group_size);

void divide_by_segment_size(const Segments& groups, Reduce rounding, DType dtype, const void* sums,
                            void* out) {
  divide(groups, rounding, dtype, sums, out, SegmentSizes{groups});
}
OPWHEEL_CUDA_TWIN(divide_by_segment_size);

}  // namespace opwheel::kernels::cuda

#include <limits>

#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/teams.cuh"
#include "kernels/scatter/groups.cuh"
#include "kernels/scatter/softmax.h"

namespace opwheel::kernels::cuda {
namespace {

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return b > a ? b : a;
  }
};

// Three passes over a group, of which the later two mostly find it in the cache.
template <class T>
__global__ void softmax_groups(Segments segments, Teams teams, const T* __restrict__ src,
                               const T* __restrict__ grad, T* __restrict__ out) {
  for (const int64_t warp : each_warp(teams.warps())) {
    const Seat seat = teams.seat(warp);
    Strided elements{0, teams.slices * segments.width, 0};
    bool is_alone = false;
    if (seat.active) {
      const Place place = place_of(seat.group, segments.groups, 1);
      const int64_t first = segments.ptr[place.row], last = segments.ptr[place.row + 1];
      const int64_t start = place.batch * segments.members * segments.width + seat.column;
      elements.first = start + (first + seat.slice) * segments.width;
      elements.limit = start + last * segments.width;
      is_alone = last - first == 1;
    }

    T largest = -std::numeric_limits<T>::infinity();
    for (const int64_t i : elements) largest = Larger{}(largest, src[i]);
    largest = teams.across_slices(largest, Larger{});
    // As upstream, a member that is alone gets 1 even if it is not finite.
    const auto power = [&](int64_t i) { return is_alone ? T{1} : exp(src[i] - largest); };

    // In float, millions of terms of one size would stop adding up.
    double total = 0, weighted = 0;
    for (const int64_t i : elements) {
      const T term = power(i);
      total += term;
      if (grad) weighted += term * grad[i];
    }
    const T scale = 1 / static_cast<T>(teams.across_slices(total, Plus{}));
    const T mean_grad = grad ? static_cast<T>(teams.across_slices(weighted, Plus{})) * scale : 0;
    for (const int64_t i : elements) {
      const T share = power(i) * scale;
      out[i] = grad ? share * (grad[i] - mean_grad) : share;
    }
  }
}

}  // namespace

void softmax(const Softmax& operands, const Segments& segments) {
  // For the members of no run.
  fill_zero(operands.out, member_elements(segments) * size_of(operands.dtype));
  if (group_elements(segments) == 0) return;
  const Teams teams(segments.batches * segments.groups, segments.width,
                    segments.members / segments.groups);
  visit_wide_floating(operands.dtype, [&](auto element) {
    launch_warps(softmax_groups<decltype(element)>, teams.warps(), segments, teams, operands.src,
                 operands.out_grad, operands.out);
  });
}
OPWHEEL_CUDA_TWIN(softmax);

}  // namespace opwheel::kernels::cuda

// One pass folds each group into its largest value and its total, and a second divides by those.
#include <limits>

#include "kernels/common/fold_groups.cuh"
#include "kernels/common/indices.cuh"
#include "kernels/scatter/groups.cuh"
#include "kernels/scatter/softmax.h"

namespace opwheel::kernels::cuda {
namespace {

// The sums of exp(src - largest), and of that times the gradient. In float, millions of terms of
// one size would stop adding up.
template <class T>
struct Totals {
  double plain, weighted;
  T largest;
};

template <class T>
struct Fold<Reduce::Sum, Totals<T>> {
  __device__ static Totals<T> start() { return {0, 0, -std::numeric_limits<T>::infinity()}; }

  __device__ Totals<T> operator()(Totals<T> a, Totals<T> b) const {
    const bool b_leads = b.largest > a.largest;
    const Totals<T> high = b_leads ? b : a, low = b_leads ? a : b;
    const double scale = low.largest == high.largest ? 1 : exp(low.largest - high.largest);
    return {high.plain + low.plain * scale, high.weighted + low.weighted * scale, high.largest};
  }
};

// What a member needs to know of its group.
template <class T>
struct Normaliser {
  T largest, scale, mean_grad;
};

// A column is one of a batch's.
template <class T>
struct Powers {
  using Value = Totals<T>;

  __device__ Value term(int64_t j, int64_t column) const {
    const int64_t member = order ? order[j] : j;
    const Place place = place_of(column, extents.width, 1);
    const int64_t at = (place.batch * extents.members + member) * extents.width + place.row;
    if (src_is_result) return {1, src[at] * grad[at], 0};
    return {1, grad ? grad[at] : 0, src[at]};
  }

  // Where the largest member is infinite, the whole group gets NaN.
  __device__ void store(int64_t group, int64_t column, Value totals) const {
    const T scale = 1 / static_cast<T>(totals.plain) + (totals.largest - totals.largest);
    normalisers[group * extents.batches * extents.width + column] = {
        totals.largest, scale,
        static_cast<T>(totals.weighted / (src_is_result ? 1 : totals.plain))};
  }

  Extents extents;
  const T *src, *grad;
  bool src_is_result;
  Normaliser<T>* normalisers;
  const int64_t* order;  // without it, the members are in order
};

template <class T>
__global__ void normalise(Powers<T> powers, const int64_t* ptr, const int64_t* groups, T* out) {
  const Extents& extents = powers.extents;
  for (const int64_t i : each_thread(member_elements(extents))) {
    const Place place = place_of(i, extents.members, extents.width);
    const int64_t group = groups[place.row];
    if (group < 0) {
      out[i] = 0;
      continue;
    }
    const Normaliser<T> of_group =
        powers.normalisers[(group * extents.batches + place.batch) * extents.width + place.column];
    if (powers.src_is_result) {
      out[i] = powers.src[i] * (powers.grad[i] - of_group.mean_grad);
      continue;
    }
    // As upstream, a member that is alone in its run gets 1 even if it is infinite.
    const bool is_alone =
        !powers.order && ptr[group + 1] - ptr[group] == 1 && powers.src[i] == powers.src[i];
    const T share = is_alone ? 1 : exp(powers.src[i] - of_group.largest) * of_group.scale;
    const T* const grad = powers.grad;
    out[i] = grad ? share * (grad[i] - (is_alone ? grad[i] : of_group.mean_grad)) : share;
  }
}

void softmax_in_order(const Softmax& operands, const Segments& segments, const int64_t* groups,
                      const int64_t* order) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    const Scratch<Normaliser<T>> normalisers(segments.groups, segments.batches, segments.width);
    const Powers<T> powers{segments,
                           static_cast<const T*>(operands.src),
                           static_cast<const T*>(operands.out_grad),
                           operands.src_is_result,
                           normalisers.get(),
                           order};
    fold_groups<Reduce::Sum>(powers, {segments.ptr, segments.groups, segments.members,
                                      segments.batches * segments.width});
    launch_threads(normalise<T>, member_elements(segments), powers, segments.ptr, groups,
                   operands.out);
  });
}

}  // namespace

void softmax(const Softmax& operands, const Segments& segments) {
  if (member_elements(segments) == 0) return;
  const Scratch<int64_t> groups(segments.members);
  cuda::index_from_pointers(segments.ptr, segments.groups, segments.members, groups.get());
  softmax_in_order(operands, segments, groups.get(), nullptr);
}
OPWHEEL_CUDA_TWIN(softmax);

void softmax_by_index(const Softmax& operands, const GroupIndex& groups) {
  const Scratch<int64_t> ptr(groups.groups + 1), order(groups.members);
  cuda::sort_by_group(groups.index, groups.members, groups.groups, ptr.get(), order.get());
  softmax_in_order(operands, {groups, ptr.get(), false}, groups.index, order.get());
}
OPWHEEL_CUDA_TWIN(softmax_by_index);

}  // namespace opwheel::kernels::cuda

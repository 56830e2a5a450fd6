// Two passes fold each group into its largest value and its total, and a third divides by those.
#include "kernels/common/fold_groups.cuh"
#include "kernels/common/indices.cuh"
#include "kernels/scatter/groups.cuh"
#include "kernels/scatter/softmax.h"

namespace opwheel::kernels::cuda {
namespace {

// What a member needs to know of its group.
template <class T>
struct Normaliser {
  T largest, scale, mean_grad;
};

// A column is one of a batch's.
template <class T>
struct Members {
  __device__ int64_t member_at(int64_t j) const { return order ? order[j] : j; }
  __device__ int64_t offset(int64_t member, int64_t column) const {
    const Place place = place_of(column, extents.width, 1);
    return (place.batch * extents.members + member) * extents.width + place.row;
  }
  __device__ Normaliser<T>& normaliser(int64_t group, int64_t column) const {
    return normalisers[group * extents.batches * extents.width + column];
  }

  Extents extents;
  const T *src, *grad;
  bool src_is_result;
  const int64_t* groups;  // of each member, or -1
  const int64_t* order;   // without it, the members are in order
  Normaliser<T>* normalisers;
};

template <class T>
struct Largest : Members<T> {
  using Value = Pack<T, 1>;

  __device__ Value term(int64_t j, int64_t column) const {
    return {{this->src[this->offset(this->member_at(j), column)]}};
  }
  __device__ void store(int64_t group, int64_t column, Value largest) const {
    this->normaliser(group, column).largest = largest.at[0];
  }
};

// The sums of exp(src - largest), and of that times the gradient. In float, millions of terms of
// one size would stop adding up.
template <class T>
struct Powers : Members<T> {
  using Value = Pack<double, 2>;

  __device__ Value term(int64_t j, int64_t column) const {
    const int64_t member = this->member_at(j), at = this->offset(member, column);
    const T value = this->src[at];
    const double power = this->src_is_result
                             ? value
                             : exp(value - this->normaliser(this->groups[member], column).largest);
    return {{power, this->grad ? power * this->grad[at] : 0}};
  }
  __device__ void store(int64_t group, int64_t column, Value totals) const {
    Normaliser<T>& own = this->normaliser(group, column);
    own.scale = 1 / static_cast<T>(totals.at[0]);
    own.mean_grad = static_cast<T>(totals.at[1] / (this->src_is_result ? 1 : totals.at[0]));
  }
};

template <class T>
__global__ void normalise(Members<T> members, const int64_t* ptr, T* out) {
  const Extents& extents = members.extents;
  const T *const src = members.src, *const grad = members.grad;
  for (const int64_t i : each_thread(member_elements(extents))) {
    const Place place = place_of(i, extents.members, extents.width);
    const int64_t group = members.groups[place.row];
    if (group < 0) {
      out[i] = 0;
      continue;
    }
    const Normaliser<T>& own =
        members.normaliser(group, place.batch * extents.width + place.column);
    if (members.src_is_result) {
      out[i] = src[i] * (grad[i] - own.mean_grad);
      continue;
    }
    // As upstream, a member that is alone in its run gets 1 even if it is infinite.
    const bool is_alone = !members.order && ptr[group + 1] - ptr[group] == 1 && src[i] == src[i];
    const T share = is_alone ? 1 : exp(src[i] - own.largest) * own.scale;
    out[i] = grad ? share * (grad[i] - (is_alone ? grad[i] : own.mean_grad)) : share;
  }
}

void softmax_in_order(const Softmax& operands, const Segments& segments, const int64_t* groups,
                      const int64_t* order) {
  visit_wide_floating(operands.dtype, [&](auto element) {
    using T = decltype(element);
    const Scratch<Normaliser<T>> normalisers(segments.groups, segments.batches, segments.width);
    const Members<T> members{segments,
                             static_cast<const T*>(operands.src),
                             static_cast<const T*>(operands.out_grad),
                             operands.src_is_result,
                             groups,
                             order,
                             normalisers.get()};
    const GroupsToFold layout{segments.ptr, segments.groups, segments.members,
                              segments.batches * segments.width};
    if (!operands.src_is_result) fold_groups<Reduce::Max>(Largest<T>{members}, layout);
    fold_groups<Reduce::Sum>(Powers<T>{members}, layout);
    launch_threads(normalise<T>, member_elements(segments), members, segments.ptr, operands.out);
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

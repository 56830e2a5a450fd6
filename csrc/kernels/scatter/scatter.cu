#include "kernels/common/atomic_sums.cuh"
#include "kernels/common/careful_sum.h"
#include "kernels/common/indices.cuh"
#include "kernels/common/reduce_rows.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/scatter/dual.h"
#include "kernels/scatter/groups.cuh"
#include "kernels/scatter/mean.cuh"
#include "kernels/scatter/scatter.h"

namespace opwheel::kernels::cuda {
namespace {

// With more members to a group, atomics queue up at its address for longer than a sort takes.
constexpr int64_t kMostAtomicsPerGroup = 256;
// Wider rows are faster to sort too, unless all of them take less time than a sort's launches.
constexpr int64_t kMostAtomicsPerMember = 24, kFewAtomics = 1 << 24;

__global__ void number_groups(GroupIndex flat, int64_t* index) {
  for (const int64_t i : each_thread(member_elements(flat))) index[i] = group_element(flat, i);
}

// The index as segments. One that differs between batches or columns is flattened, so that a
// single sort serves them all: each batch of a row, or each element, then counts as a row.
class SortedGroups {
 public:
  explicit SortedGroups(const GroupIndex& groups) {
    const bool is_flattened = groups.per_batch || groups.per_column;
    GroupIndex flat = groups;
    flat.batches = is_flattened ? groups.batches : 1;
    flat.width = groups.index_width();
    // By its factors, since nothing has bounded their product yet.
    ptr_ = Scratch<int64_t>(flat.batches, flat.groups + 1, flat.width);
    const int64_t rows = member_elements(flat), count = group_elements(flat);
    const Scratch<int64_t> numbers(is_flattened ? rows : 0);
    if (is_flattened) launch_threads(number_groups, rows, flat, numbers.get());
    const int64_t* index = is_flattened ? numbers.get() : groups.index;

    if (groups.sorted) {
      cuda::pointers_from_sorted(index, rows, count, ptr_.get());
    } else {
      order_ = Scratch<int64_t>(rows);
      cuda::sort_by_group(index, rows, count, ptr_.get(), order_.get());
    }
    layout = {groups.batches / flat.batches, rows, groups.width / flat.width, count, rows};
    layout.ptr = ptr_.get();
    layout.rows = order_.get();
    layout.arg_is_row = true;
  }

  RowGroups layout;

 private:
  Scratch<int64_t> ptr_, order_;
};

__global__ void unflatten_winners(GroupIndex groups, int64_t nobody, int64_t* arg) {
  for (const int64_t i : each_thread(group_elements(groups))) {
    arg[i] = arg[i] == nobody ? groups.members
                              : place_of(arg[i], groups.members, groups.index_width()).row;
  }
}

void scatter_by_sorting(const Reduction& reduction, const GroupIndex& groups) {
  const SortedGroups sorted(groups);
  cuda::reduce_rows(reduction, sorted.layout);
  if (reduction.arg && sorted.layout.members != groups.members) {
    launch_threads(unflatten_winners, group_elements(groups), groups, sorted.layout.members,
                   reduction.arg);
  }
}

template <class T>
__global__ void add_to_groups(GroupIndex groups, const T* __restrict__ src, Total<T>* sums) {
  for (const int64_t i : each_thread(member_elements(groups))) {
    atomic_add(sums + group_element(groups, i), Total<T>{src[i]});
  }
}

// No atomic is wide enough for the sums of float64, or for those behind a mean of integers.
bool suits_atomics(const Reduction& reduction, const GroupIndex& groups) {
  if (groups.sorted || groups.members / kMostAtomicsPerGroup >= groups.groups) return false;
  if (groups.width > kMostAtomicsPerMember && !groups.per_column &&
      member_elements(groups) > kFewAtomics) {
    return false;
  }
  if (reduction.dtype == DType::Int64) return reduction.reduce == Reduce::Sum;
  const bool is_sum = reduction.reduce == Reduce::Sum || is_mean(reduction.reduce);
  return is_sum && reduction.dtype == DType::Float32 && !call().deterministic;
}

void scatter_by_atomics(const Reduction& reduction, const GroupIndex& groups) {
  const int64_t count = group_elements(groups), terms = member_elements(groups);
  if (reduction.dtype == DType::Int64) {
    if (reduction.initial) {
      copy_on_device(reduction.initial, count * sizeof(int64_t), reduction.out);
    } else {
      fill_zero(reduction.out, count * sizeof(int64_t));
    }
    return launch_threads(add_to_groups<int64_t>, terms, groups, reduction.src, reduction.out);
  }
  const auto add = [&](double* sums) {
    launch_threads(add_to_groups<float>, terms, groups, reduction.src, sums);
    if (is_mean(reduction.reduce)) {
      cuda::divide_by_group_size(groups, reduction.reduce, DType::Float64, sums, sums);
    }
  };
  sum_atomically(static_cast<const float*>(reduction.initial), count,
                 static_cast<float*>(reduction.out), add);
}

// A thread takes one column of a group: the product of the members before each one, and then,
// backwards, times the product of those after it.
template <class T>
__global__ void multiply_others(RowGroups layout, const T* src, const T* tangent, Dual* before,
                                T* out) {
  for (const int64_t i : each_thread(layout.batches * layout.groups * layout.width)) {
    const Place place = place_of(i, layout.groups, layout.width);
    const int64_t first = layout.ptr[place.row], last = layout.ptr[place.row + 1];
    const auto element_of = [&](int64_t j) {
      const int64_t row = place.batch * layout.src_rows + (layout.rows ? layout.rows[j] : j);
      return row * layout.width + place.column;
    };
    const auto factor = [&](int64_t at) { return Dual{src[at], tangent ? tangent[at] : 0}; };
    Dual running{1, 0};
    for (int64_t j = first; j < last; ++j) {
      before[element_of(j)] = running;
      running = running * factor(element_of(j));
    }
    running = {1, 0};
    for (int64_t j = last; j-- > first;) {
      const Dual others = before[element_of(j)] * running;
      out[element_of(j)] = static_cast<T>(tangent ? others.slope : others.value);
      running = running * factor(element_of(j));
    }
  }
}

}  // namespace

void scatter(const Reduction& reduction, const GroupIndex& groups) {
  if (group_elements(groups) == 0) return;
  if (suits_atomics(reduction, groups)) return scatter_by_atomics(reduction, groups);
  scatter_by_sorting(reduction, groups);
}
OPWHEEL_CUDA_TWIN(scatter);

void product_of_others(const GroupIndex& groups, DType dtype, const void* src, const void* tangent,
                       void* out) {
  if (member_elements(groups) == 0) return;
  const SortedGroups sorted(groups);
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    const Scratch<Dual> before(member_elements(groups));
    launch_threads(multiply_others<T>, group_elements(groups), sorted.layout, src, tangent,
                   before.get(), out);
  });
}
OPWHEEL_CUDA_TWIN(product_of_others);

}  // namespace opwheel::kernels::cuda

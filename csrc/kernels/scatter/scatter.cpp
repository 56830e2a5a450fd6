#include "kernels/scatter/scatter.h"

#include <algorithm>

#include "kernels/common/combine.h"
#include "kernels/common/indices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/scatter/dual.h"
#include "kernels/scatter/mean.h"

namespace opwheel::kernels {
namespace {

// Narrower rows cost less to update where they land than to sort.
constexpr int64_t kNarrowestSortedRow = 4;

// Calls `body(member, at_member, at_group)` with flat offsets, over some columns of one batch.
template <bool Backwards = false, class Body>
void for_each_element(const GroupIndex& groups, int64_t batch, int64_t first_column,
                      int64_t last_column, const Body& body) {
  const int64_t* const index = groups.of_batch(batch);
  const int64_t members = groups.members, width = groups.width;
  const int64_t member_base = batch * members * width, group_base = batch * groups.groups * width;
  const bool per_column = groups.per_column;
  const auto member_at = [=](int64_t step) { return Backwards ? members - 1 - step : step; };
  if (width == 1) {
    for (int64_t step = 0; step < members; ++step) {
      const int64_t member = member_at(step);
      body(member, member_base + member, group_base + index[member]);
    }
    return;
  }
  for (int64_t step = 0; step < members; ++step) {
    const int64_t member = member_at(step);
    for (int64_t k = first_column; k < last_column; ++k) {
      const int64_t group = index[per_column ? member * width + k : member];
      body(member, member_base + member * width + k, group_base + group * width + k);
    }
  }
}

template <class T, Reduce R>
void scatter_in_place(const Reduction& reduction, const GroupIndex& groups) {
  const T* const src = static_cast<const T*>(reduction.src);
  const T* const initial = static_cast<const T*>(reduction.initial);
  T* const out = static_cast<T*>(reduction.out);
  int64_t* const arg = reduction.arg;
  const int64_t none = groups.members, out_size = groups.batches * groups.groups * groups.width;

  parallel_for(out_size, 0, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) out[i] = initial ? initial[i] : identity<R, T>();
    if (has_winner(R)) std::fill(arg + begin, arg + end, none);
  });
  const auto update = [=](int64_t member, int64_t from, int64_t to) {
    if constexpr (has_winner(R)) {
      const bool first_integer = std::is_integral_v<T> && !initial && arg[to] == none;
      // A mask, since a branch here would be mispredicted often.
      const int64_t wins = -static_cast<int64_t>(beats<R>(src[from], out[to]) | first_integer);
      arg[to] = (member & wins) | (arg[to] & ~wins);
    }
    out[to] = combine<R>(out[to], src[from]);
  };
  parallel_for_columns(groups.batches, groups.width, groups.members,
                       [&](int64_t batch, int64_t first, int64_t last) {
                         for_each_element(groups, batch, first, last, update);
                       });

  if (has_winner(R) && !initial) {
    parallel_for(out_size, 0, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = arg[i] == none ? 0 : out[i];
    });
  }
  if (is_mean(reduction.reduce)) {
    divide_by_group_size(groups, reduction.reduce, reduction.dtype, out, out);
  }
}

// Turns the index into segments, so that each output row is written once, by one thread.
void scatter_by_sorting(const Reduction& reduction, const GroupIndex& groups) {
  const int64_t batches = groups.index_batches(), members = groups.members;
  const auto ptr = scratch<int64_t>(batches, groups.groups + 1);
  const auto order = groups.sorted ? nullptr : scratch<int64_t>(batches, members);
  parallel_for(batches, members + groups.groups, [&](int64_t begin, int64_t end) {
    for (int64_t batch = begin; batch < end; ++batch) {
      int64_t* batch_ptr = ptr.get() + batch * (groups.groups + 1);
      if (groups.sorted) {
        pointers_from_sorted(groups.of_batch(batch), members, groups.groups, batch_ptr);
      } else {
        sort_by_group(groups.of_batch(batch), members, groups.groups, batch_ptr,
                      order.get() + batch * members);
      }
    }
  });

  RowGroups layout{groups.batches, members, groups.width, groups.groups, members};
  layout.ptr = ptr.get();
  layout.rows = order.get();
  layout.per_batch = groups.per_batch;
  layout.arg_is_row = true;
  reduce_rows(reduction, layout);
}

// The product of the members before each one, times the product of those after it.
template <class T>
void multiply_others(const GroupIndex& groups, const T* src, const T* tangent, T* out) {
  const int64_t group_elements = groups.batches * groups.groups * groups.width;
  const auto running = scratch<Dual<T>>(groups.batches, groups.groups, groups.width);
  const auto before = scratch<Dual<T>>(groups.batches, groups.members, groups.width);
  const auto sweep = [&](auto backwards, const auto& body) {
    std::fill_n(running.get(), group_elements, Dual<T>{1, 0});
    const auto visit = [&](int64_t, int64_t member, int64_t group) {
      body(member, running[group]);
      running[group] = running[group] * Dual<T>{src[member], tangent ? tangent[member] : 0};
    };
    parallel_for_columns(groups.batches, groups.width, groups.members,
                         [&](int64_t batch, int64_t first, int64_t last) {
                           for_each_element<decltype(backwards)::value>(groups, batch, first, last,
                                                                        visit);
                         });
  };
  sweep(std::false_type{}, [&](int64_t member, Dual<T> product) { before[member] = product; });
  sweep(std::true_type{}, [&](int64_t member, Dual<T> after) {
    const Dual<T> others = before[member] * after;
    out[member] = tangent ? others.slope : others.value;
  });
}

}  // namespace

void scatter(const Reduction& reduction, const GroupIndex& groups) {
  if (groups.batches == 0 || groups.groups == 0 || groups.width == 0) return;
  const bool narrow = groups.width < kNarrowestSortedRow && !groups.sorted;
  const bool in_place = groups.per_column || (narrow && reduction.dtype == wide(reduction.dtype));
  if (!in_place) return scatter_by_sorting(reduction, groups);
  visit_wide(reduction.dtype, [&](auto element) {
    visit_reduce(reduction.reduce, [&](auto tag) {
      scatter_in_place<decltype(element), decltype(tag)::value>(reduction, groups);
    });
  });
}

void product_of_others(const GroupIndex& groups, DType dtype, const void* src, const void* tangent,
                       void* out) {
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    multiply_others(groups, static_cast<const T*>(src), static_cast<const T*>(tangent),
                    static_cast<T*>(out));
  });
}

}  // namespace opwheel::kernels

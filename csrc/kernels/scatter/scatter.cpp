#include "kernels/scatter/scatter.h"

#include <algorithm>

#include "kernels/common/indices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/scatter/dual.h"
#include "kernels/scatter/in_place.h"

namespace opwheel::kernels {
namespace {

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
  const auto running = scratch<Dual>(groups.batches, groups.groups, groups.width);
  const auto before = scratch<Dual>(groups.batches, groups.members, groups.width);
  const int64_t members = groups.members, width = groups.width;
  const auto sweep = [&](bool backwards, const auto& body) {
    std::fill_n(running.get(), group_elements, Dual{1, 0});
    const auto visit_columns = [&](int64_t batch, int64_t first, int64_t last) {
      const int64_t* const index = groups.of_batch(batch);
      for (int64_t step = 0; step < members; ++step) {
        const int64_t member = backwards ? members - 1 - step : step;
        for (int64_t k = first; k < last; ++k) {
          const int64_t group = index[groups.per_column ? member * width + k : member];
          const int64_t at = (batch * members + member) * width + k;
          Dual& product = running[(batch * groups.groups + group) * width + k];
          body(at, product);
          product = product * Dual{src[at], tangent ? tangent[at] : 0};
        }
      }
    };
    parallel_for_columns(groups.batches, width, members, visit_columns);
  };
  sweep(false, [&](int64_t member, Dual product) { before[member] = product; });
  sweep(true, [&](int64_t member, Dual after) {
    const Dual others = before[member] * after;
    out[member] = static_cast<T>(tangent ? others.slope : others.value);
  });
}

}  // namespace

void scatter(const Reduction& reduction, const GroupIndex& groups) {
  if (groups.batches == 0 || groups.groups == 0 || groups.width == 0) return;
  const bool narrow = groups.width <= kWidestRowInPlace && !groups.sorted;
  (groups.per_column || narrow ? scatter_in_place : scatter_by_sorting)(reduction, groups);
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

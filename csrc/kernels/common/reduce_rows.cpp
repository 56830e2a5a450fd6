#include "kernels/common/reduce_rows.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "kernels/common/careful_sum.h"
#include "kernels/common/overflow.h"
#include "kernels/common/parallel.h"
#include "kernels/common/simd.h"

namespace opwheel::kernels {
namespace {

// Writes a group's integers, or those of its floats that are not finite: Note [Sums of groups].
template <class T>
void sum_carefully(const Reduction& reduction, const RowGroups& layout, int64_t batch,
                   int64_t group) {
  using Sum = CarefulSum<Wide<T>>;
  constexpr int64_t kTile = 32;
  const int64_t width = layout.width, index_batch = layout.per_batch ? batch : 0;
  const int64_t* const ends = layout.ptr + index_batch * (layout.groups + 1) + group;
  const int64_t* const rows = layout.rows ? layout.rows + index_batch * layout.members : nullptr;
  const auto* const weights = static_cast<const Wide<T>*>(layout.weights);
  const T* const src = static_cast<const T*>(reduction.src) + batch * layout.src_rows * width;
  const T* const initial = static_cast<const T*>(reduction.initial);
  const auto is_due = [](const T& result) {
    return std::is_integral_v<T> || !std::isfinite(load<1>(&result));
  };

  for (int64_t column = 0; column < width; column += kTile) {
    const int64_t count = std::min(kTile, width - column);
    const int64_t at = (batch * layout.groups + group) * width + column;
    T* const out = static_cast<T*>(reduction.out) + at;
    if (std::none_of(out, out + count, is_due)) continue;
    Sum sums[kTile];
    for (int64_t k = 0; k < count; ++k) sums[k] = Sum::of(initial ? load<1>(initial + at + k) : 0);
    for (int64_t j = ends[0]; j < ends[1]; ++j) {
      const T* const row = src + (rows ? rows[j] : j) * width + column;
      const Wide<T> weight = weights ? weights[j] : 1;
      for (int64_t k = 0; k < count; ++k) sums[k] = sums[k] + Sum::of(load<1>(row + k), weight);
    }
    for (int64_t k = 0; k < count; ++k) {
      if (is_due(out[k])) store<1>(out + k, sums[k].result(ends[1] - ends[0], reduction.reduce));
    }
  }
}

}  // namespace

bool reduce_rows_if_sound(const Reduction& reduction, const RowGroups& layout) {
  if (layout.groups == 0 || layout.width == 0) return true;
  std::atomic<bool> is_sound{true};
  const auto reduce_range = OPWHEEL_FOR_CPU(reduce_row_range);
  const bool is_sum = reduction.reduce == Reduce::Sum || is_mean(reduction.reduce);
  // No flag tells of an integer that wraps.
  const bool is_integer_mean = is_mean(reduction.reduce) && reduction.dtype == DType::Int64;
  const auto reduce = [&](int64_t batch, int64_t begin, int64_t end) {
    const auto quickly = [&] {
      if (!reduce_range(reduction, layout, batch, begin, end)) is_sound = false;
    };
    if (!is_sum) return quickly();
    if ((!is_integer_mean && !overflows(quickly)) || !is_sound) return;
    visit_floating_or_int64(reduction.dtype, [&](auto element) {
      for (int64_t group = begin; group < end; ++group) {
        sum_carefully<decltype(element)>(reduction, layout, batch, group);
      }
    });
  };
  const int64_t group_cost = (layout.members / layout.groups + 1) * layout.width;
  parallel_for_batches(layout.batches, layout.groups, group_cost, reduce);
  return is_sound;
}

void reduce_rows(const Reduction& reduction, const RowGroups& layout) {
  reduce_rows_if_sound(reduction, layout);
}

}  // namespace opwheel::kernels

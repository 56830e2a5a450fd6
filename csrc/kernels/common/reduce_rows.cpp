#include "kernels/common/reduce_rows.h"

#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void reduce_rows(const Reduction& reduction, const RowGroups& layout) {
  if (layout.groups == 0 || layout.width == 0) return;
  const auto reduce_range = OPWHEEL_FOR_CPU(reduce_row_range);
  const int64_t group_cost = (layout.members / layout.groups + 1) * layout.width;
  parallel_for_batches(layout.batches, layout.groups, group_cost,
                       [&](int64_t batch, int64_t begin, int64_t end) {
                         reduce_range(reduction, layout, batch, begin, end);
                       });
}

}  // namespace opwheel::kernels

#include "kernels/scatter/segment.h"

namespace opwheel::kernels {

void segment(const Reduction& reduction, const Segments& segments) {
  RowGroups layout{segments.batches, segments.members, segments.width, segments.groups,
                   segments.members};
  layout.ptr = segments.ptr;
  layout.per_batch = segments.per_batch;
  layout.finite_limit_without_winner = true;
  reduce_rows(reduction, layout);
}

}  // namespace opwheel::kernels

#pragma once

#include "kernels/common/reduce_rows.h"
#include "kernels/scatter/groups.h"

namespace opwheel::kernels {

inline RowGroups layout_of(const Segments& segments) {
  RowGroups layout{segments.batches, segments.members, segments.width, segments.groups,
                   segments.members};
  layout.ptr = segments.ptr;
  layout.per_batch = segments.per_batch;
  layout.longest = segments.longest;
  layout.finite_limit_without_winner = true;
  return layout;
}

void segment(const Reduction& reduction, const Segments& segments);

}  // namespace opwheel::kernels

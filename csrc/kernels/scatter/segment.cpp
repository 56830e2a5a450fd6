#include "kernels/scatter/segment.h"

namespace opwheel::kernels {

void segment(const Reduction& reduction, const Segments& segments) {
  reduce_rows(reduction, layout_of(segments));
}

}  // namespace opwheel::kernels

#include "kernels/scatter/softmax.h"

#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void softmax(const Softmax& operands, const Segments& segments) {
  const int64_t size = segments.batches * segments.members * segments.width;
  if (size == 0) return;
  if (segments.ptr[0] > 0 || segments.ptr[segments.groups] < segments.members) {
    fill_zero(operands.out, size * size_of(operands.dtype));
  }
  const auto run = OPWHEEL_FOR_CPU(softmax_range);
  const int64_t cost = 4 * segments.members * segments.width / (segments.groups + 1);
  parallel_for_batches(segments.batches, segments.groups, cost,
                       [&](int64_t batch, int64_t begin, int64_t end) {
                         run(operands, segments, batch, begin, end);
                       });
}

}  // namespace opwheel::kernels

#include "kernels/dense/sampled.h"

#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void sampled(const Sampled& operands) {
  const auto run = OPWHEEL_FOR_CPU(sampled_range);
  parallel_for(operands.count, operands.width,
               [&](int64_t begin, int64_t end) { run(operands, begin, end); });
}

}  // namespace opwheel::kernels

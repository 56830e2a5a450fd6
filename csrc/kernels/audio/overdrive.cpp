#include "kernels/audio/overdrive.h"

#include "kernels/common/parallel.h"

namespace opwheel::kernels {

void overdrive(const Overdrive& problem) {
  parallel_for(problem.rows, 4 * problem.length, [&](int64_t first, int64_t last) {
    visit_wide_floating(problem.dtype, [&](auto element) {
      for (int64_t row = first; row < last; ++row) overdrive_row<decltype(element)>(problem, row);
    });
  });
}

}  // namespace opwheel::kernels

#include "kernels/audio/overdrive.h"
#include "kernels/cuda/entry.cuh"
#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class T>
__global__ void overdrive_rows(Overdrive problem) {
  for (const int64_t row : each_thread(problem.rows)) overdrive_row<T>(problem, row);
}

}  // namespace

void overdrive(const Overdrive& problem) {
  visit_wide_floating(problem.dtype, [&](auto element) {
    launch_blocks(overdrive_rows<decltype(element)>, divide_up(problem.rows, kWarp), kWarp,
                  problem);
  });
}
OPWHEEL_CUDA_TWIN(overdrive);

}  // namespace opwheel::kernels::cuda

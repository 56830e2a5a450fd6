#include "kernels/audio/transcripts.h"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/entry.cuh"
#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {
namespace {

__global__ void find_misfit(Transcripts batch, int* failed) {
  for (const int64_t example : each_thread(batch.examples)) {
    if (misfit_of(batch, example).kind != Misfit::Kind::None) *failed = 1;
  }
}

}  // namespace

bool transcripts_fit(const Transcripts& batch) {
  if (batch.examples == 0) return true;
  const Check check;
  launch_threads(find_misfit, batch.examples, batch, check.failed());
  return check.passed();
}
OPWHEEL_CUDA_TWIN(transcripts_fit);

}  // namespace opwheel::kernels::cuda

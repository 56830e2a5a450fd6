#include "kernels/common/finite.h"
#include "kernels/cuda/check.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class T>
__global__ void find_non_finite(const T* values, int64_t count, int* failed) {
  for (const int64_t i : each_thread(count)) {
    if (!isfinite(values[i])) *failed = 1;
  }
}

}  // namespace

bool all_finite(DType dtype, const void* values, int64_t count) {
  if (count == 0) return true;
  const Check check;
  visit_wide_floating(dtype, [&](auto element) {
    launch_threads(find_non_finite<decltype(element)>, count, values, count, check.failed());
  });
  return check.passed();
}
OPWHEEL_CUDA_TWIN(all_finite);

}  // namespace opwheel::kernels::cuda

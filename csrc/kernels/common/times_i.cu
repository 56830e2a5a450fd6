#include "kernels/common/times_i.h"
#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class T>
__global__ void add_each_times_i(int64_t count, const T* first, int sign, const T* second, T* out) {
  for (const int64_t i : each_thread(count)) add_one_times_i(i, first, sign, second, out);
}

}  // namespace

void add_times_i(DType dtype, int64_t count, const void* first, int sign, const void* second,
                 void* out) {
  visit_wide_floating(dtype, [&](auto element) {
    launch_threads(add_each_times_i<decltype(element)>, count, count, first, sign, second, out);
  });
}
OPWHEEL_CUDA_TWIN(add_times_i);

}  // namespace opwheel::kernels::cuda

#include <algorithm>
#include <stdexcept>
#include <string>

#include "kernels/cuda/launch.cuh"

namespace opwheel::kernels::cuda {
namespace {

int64_t attribute(cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, call().device));
  return value;
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  // Else the next launch would report it again.
  cudaGetLastError();
  const bool lacks_code = status == cudaErrorNoKernelImageForDevice;
  throw std::runtime_error(
      std::string("CUDA error: ") + cudaGetErrorString(status) +
      (lacks_code ? "; this flavor of opwheel was not built for this GPU's architecture" : ""));
}

unsigned grid_size(int64_t blocks, int threads) {
  constexpr int64_t kWaves = 16;
  const int64_t resident =
      attribute(cudaDevAttrMultiProcessorCount) * attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  return static_cast<unsigned>(std::min(blocks, divide_up(kWaves * resident, threads)));
}

// torch has chosen the device already, and changes it back. But this runtime is not torch's.
bool begin_call() {
  check(cudaSetDevice(call().device));
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream(), &status));
  return status != cudaStreamCaptureStatusNone;
}
OPWHEEL_CUDA_ENTRY(begin_call);

}  // namespace opwheel::kernels::cuda

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "kernels/common/memory.h"
#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/reply.cuh"

namespace opwheel::kernels::cuda {
namespace {

[[noreturn]] void throw_out_of_memory(double bytes) {
  char message[128];
  std::snprintf(message, sizeof message,
                "CUDA out of memory. There is not enough memory for %.0f bytes of scratch", bytes);
  throw std::runtime_error(message);
}

void copy(const void* from, int64_t bytes, void* to, cudaMemcpyKind kind) {
  if (kind != cudaMemcpyDeviceToDevice) require_host();
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream()));
}

}  // namespace

void require_host() {
  if (!call().records_graph) return;
  throw std::runtime_error(
      "with these arguments it needs the host, so a CUDA graph cannot record it");
}

void* allocate(std::initializer_list<int64_t> factors, void** owner) {
  // A double cannot overflow here, and is exact for every size that can be had.
  constexpr double kMostBytes = 0x1p47;
  double bytes = 1;
  for (const int64_t factor : factors) bytes *= static_cast<double>(factor);
  if (bytes == 0) return nullptr;
  const bool is_possible = bytes > 0 && bytes < kMostBytes;
  void* block = is_possible ? call().allocate(static_cast<int64_t>(bytes), owner) : nullptr;
  if (!block) throw_out_of_memory(bytes);
  return block;
}

void fill_zero(void* block, int64_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(block, 0, bytes, stream()));
}
OPWHEEL_CUDA_TWIN(fill_zero);

void copy_on_device(const void* from, int64_t bytes, void* to) {
  copy(from, bytes, to, cudaMemcpyDeviceToDevice);
}

// The runtime has read pageable memory by the time that it returns.
void copy_to_device(const void* from, int64_t bytes, void* to) {
  copy(from, bytes, to, cudaMemcpyHostToDevice);
}

void copy_to_host(const void* from, int64_t bytes, void* to) {
  if (bytes > Reply::kBytes) {
    copy(from, bytes, to, cudaMemcpyDeviceToHost);
    return check(cudaStreamSynchronize(stream()));
  }
  // The driver takes longer to reach pageable memory.
  const Reply reply;
  copy(from, bytes, reply.as<char>(), cudaMemcpyDeviceToHost);
  reply.wait();
  std::copy_n(reply.as<char>(), bytes, static_cast<char*>(to));
}
OPWHEEL_CUDA_ENTRY(copy_to_host);

}  // namespace opwheel::kernels::cuda

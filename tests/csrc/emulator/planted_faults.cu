// Small kernels with one fault each, which the emulator must catch.
#include <cuda_runtime.h>

#include <string_view>

namespace {

constexpr int kThreads = 64;

__global__ void reverse(int* values, bool has_barrier, int overrun) {
  __shared__ int staged[kThreads];
  staged[threadIdx.x] = values[threadIdx.x + overrun];
  if (has_barrier) __syncthreads();
  values[threadIdx.x] = staged[kThreads - 1 - threadIdx.x];
}

__global__ void count_without_atomics(int* counter) { ++*counter; }

__global__ void claim(int* owner) { *owner = threadIdx.x; }

__global__ void leave_before_barrier() {
  if (threadIdx.x == 5) return;
  __syncthreads();
}

template <class... Parameters>
void run(void (*kernel)(Parameters...), Parameters... arguments) {
  emulate_launch(kernel, 1, kThreads, static_cast<cudaStream_t>(emulator::stream_of(0)),
                 arguments...);
}

}  // namespace

int main(int, char** arguments) {
  const std::string_view fault = arguments[1];
  cudaSetDevice(0);
  int* const values = static_cast<int*>(emulator::allocate(kThreads * sizeof(int)));
  int on_host[kThreads] = {};
  run(reverse, fault == "host pointer" ? on_host : values, fault != "missing barrier",
      int{fault == "off by one"});
  if (fault == "lost update") run(count_without_atomics, values);
  if (fault == "two writers") run(claim, values);
  if (fault == "early exit") run(leave_before_barrier);
  return fault == "host read" ? *values : 0;
}

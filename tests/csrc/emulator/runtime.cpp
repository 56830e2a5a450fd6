// CUDA's runtime calls. Each does its work at once.
#include <cuda_runtime.h>
#include <execinfo.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <utility>

// Null where AddressSanitizer is not loaded.
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();

namespace emulator {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int current_device = -1;
thread_local int64_t ops_begun = 0;
std::atomic<bool> capturing, asserted, expecting_assertions;
std::atomic<uintptr_t> host_blocks;

cudaError_t fail(cudaError_t error) { return last_error = error; }

cudaError_t status_of_wait() {
  return capturing ? cudaErrorStreamCaptureUnsupported : asserted ? cudaErrorAssert : cudaSuccess;
}

void require_current(void* stream) {
  if (stream != stream_of(current_device)) report("this is not the current device's stream");
}

}  // namespace

void report(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::fputs("emulator: ", stderr);
  std::vfprintf(stderr, format, arguments);
  std::fputs("\n", stderr);
  if (__sanitizer_print_stack_trace) {
    __sanitizer_print_stack_trace();
  } else {
    void* frames[8];
    backtrace_symbols_fd(frames, backtrace(frames, 8), 2);
  }
  std::abort();
}

void* stream_of(int device) { return reinterpret_cast<void*>(intptr_t{0x100} + device); }

const char* wait_for_stream() {
  return status_of_wait() == cudaSuccess ? nullptr : cudaGetErrorString(status_of_wait());
}

void fail_assertion(const char* condition) {
  if (!expecting_assertions) std::fprintf(stderr, "Assertion `%s` failed.\n", condition);
  asserted = true;
}

void launch(unsigned blocks, unsigned threads, void* stream, void (*thread)(void*), void* context) {
  require_current(stream);
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024) {
    fail(cudaErrorInvalidConfiguration);
    return;
  }
  if (asserted) return;
  const DeviceAccess access;
  run_grid(blocks, threads, thread, context);
}

}  // namespace emulator

using namespace emulator;

// For tests, through ctypes.
extern "C" void emulator_forget_assertion() { asserted = false; }
extern "C" void emulator_expect_assertions(int on) { expecting_assertions = on; }
extern "C" void emulator_set_capturing(int on) { capturing = on; }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorInvalidConfiguration) return "invalid configuration argument";
  if (error == cudaErrorStreamCaptureUnsupported) return "not permitted when stream is capturing";
  return error == cudaErrorAssert ? "device-side assert triggered" : "invalid argument";
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return fail(cudaErrorInvalidValue);
  current_device = device;
  ++ops_begun;
  return cudaSuccess;
}

// Mostly so small that grids have 5 blocks at most, and kernels must loop. For every third op it
// is a large GPU.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const bool is_large = ops_begun % 3 == 0;
  *value =
      attribute == cudaDevAttrMultiProcessorCount ? (is_large ? 132 : 1) : (is_large ? 2048 : 80);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  require_current(stream);
  *status = capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  require_current(stream);
  return status_of_wait() == cudaSuccess ? cudaSuccess : fail(status_of_wait());
}

// At so low an address that a kernel's arguments may hold it.
cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned flags) {
  if (capturing) return fail(cudaErrorStreamCaptureUnsupported);
  if (!(flags & cudaHostAllocMapped)) return fail(cudaErrorInvalidValue);
  *block = mmap(reinterpret_cast<void*>(0x2000'0000'0000 + (host_blocks++ << 20)), bytes,
                PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(*block, 0x7f, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* block, int value, size_t bytes, cudaStream_t stream) {
  require_current(stream);
  if (!is_on_device(block)) return fail(cudaErrorInvalidValue);
  const DeviceAccess access;
  std::memset(block, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  require_current(stream);
  if (is_on_device(to) != (kind != cudaMemcpyDeviceToHost) ||
      is_on_device(from) != (kind != cudaMemcpyHostToDevice)) {
    return fail(cudaErrorInvalidValue);
  }
  if (capturing && kind != cudaMemcpyDeviceToDevice) return fail(cudaErrorStreamCaptureUnsupported);
  const DeviceAccess access;
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

// What we ask of torch's CUDA libraries. We link none, so that we also load beside a CPU-only
// torch.
#include <cstdint>
#include <stdexcept>

#include "binding/device.h"
#include "binding/symbols.h"

namespace opwheel::binding {
namespace {

// Laid out as c10::cuda::CUDAStream, and by its constructor returned as that is on Windows.
struct TorchStream {
  TorchStream() {}
  int8_t device_type, device_index;
  int64_t id;
};

// For a torch that is older than its C shim.
void* stream_from_c10(int index) {
  static const auto current = reinterpret_cast<TorchStream (*)(int8_t)>(find_loaded(
      "c10_cuda", OPWHEEL_MANGLED("_ZN3c104cuda20getCurrentCUDAStreamEa",
                                  "?getCurrentCUDAStream@cuda@c10@@YA?AVCUDAStream@12@C@Z")));
  static const auto handle_of = reinterpret_cast<void* (*)(const TorchStream*)>(find_loaded(
      "c10_cuda", OPWHEEL_MANGLED("_ZNK3c104cuda10CUDAStream6streamEv",
                                  "?stream@CUDAStream@cuda@c10@@QEBAPEAUCUstream_st@@XZ")));
  if (!current || !handle_of) throw std::runtime_error("cannot find torch's current CUDA stream");
  const TorchStream stream = current(static_cast<int8_t>(index));
  return handle_of(&stream);
}

}  // namespace

bool is_cuda(Device device) {
  constexpr int kCuda = 1;
  return device.type == kCuda;
}

void* current_stream(Device device) {
  static const auto from_shim = reinterpret_cast<int32_t (*)(int32_t, void**)>(
      find_loaded("torch_cuda", "aoti_torch_get_current_cuda_stream"));
  if (!from_shim) return stream_from_c10(device.index);
  void* stream = nullptr;
  if (from_shim(device.index, &stream) != 0) {
    throw std::runtime_error("torch could not give its current CUDA stream");
  }
  return stream;
}

// The lookup also searches what the library depends on, except on Windows.
int torch_cuda_major() {
  const auto get =
      reinterpret_cast<int (*)(int*)>(find_loaded("c10_cuda", "cudaRuntimeGetVersion"));
  int version = 0;
  return get && get(&version) == 0 ? version / 1000 : 0;
}

}  // namespace opwheel::binding

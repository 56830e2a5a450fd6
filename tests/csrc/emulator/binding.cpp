// Takes the place of csrc/binding/cuda.cpp, so that the library takes the emulated device for CUDA.
#include "binding/device.h"
#include "emulator.h"

namespace opwheel::binding {

bool is_cuda(Device device) {
  constexpr int kPrivateUse1 = 20;
  return device.type == kPrivateUse1;
}

void* current_stream(Device device) { return emulator::stream_of(device.index); }

int torch_cuda_major() { return 0; }

}  // namespace opwheel::binding

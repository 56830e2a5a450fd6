// Devices, as far as ops need them.
#pragma once

namespace opwheel {

// The numbers are c10::Device's, which the stable ABI shares.
struct Device {
  int type = 0, index = -1;

  bool is_cpu() const { return type == 0; }
  bool operator==(Device other) const {
    return type == other.type && (is_cpu() || index == other.index);
  }
};

namespace binding {

bool is_cuda(Device device);

// torch's current stream on a CUDA device, as a cudaStream_t.
void* current_stream(Device device);

// The major version of the CUDA runtime that torch uses, or 0 if that cannot be told.
int torch_cuda_major();

// What torch.use_deterministic_algorithms set. True if that cannot be told.
bool wants_determinism();

// Makes a device torch's current one while it lives. Each binding implements this.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  void* handle_;
};

}  // namespace binding
}  // namespace opwheel

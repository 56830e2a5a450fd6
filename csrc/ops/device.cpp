#include "ops/device.h"

#include "binding/tensor.h"
#include "kernels/common/environment.h"
#include "ops/companion.h"

namespace opwheel::ops {
namespace {

thread_local DeviceScope* current_scope = nullptr;

void* allocate_scratch(int64_t bytes, void** owner) noexcept try {
  OptionalTensor block = Tensor::try_allocate({bytes}, {1}, DType::UInt8, current_device());
  if (!block) return nullptr;
  void* data = block->data();
  *owner = block->release();
  return data;
} catch (const std::exception&) {
  return nullptr;
}

void release_scratch(void* owner) noexcept { const Tensor freed(owner); }

bool user_defers_checks() {
  const char* given = kernels::environment_variable("OPWHEEL_CUDA_CHECKS");
  const std::string_view choice = given && *given ? given : "wait";
  if (choice != "wait" && choice != "async") {
    fail("OPWHEEL_CUDA_CHECKS is '", choice, "', but the choices are wait and async");
  }
  return choice == "async";
}

}  // namespace

DeviceScope::Outer::Outer() : scope(current_scope) {}

DeviceScope::Outer::~Outer() { current_scope = scope; }

DeviceScope::DeviceScope(Device device) : device_(device) {
  current_scope = this;
  if (device.is_cpu()) return;
  companion();
  guard_.emplace(device);
  call_ = {device.index,
           binding::current_stream(device),
           binding::wants_determinism(),
           false,
           user_defers_checks(),
           allocate_scratch,
           release_scratch,
           ""};
  call_.records_graph = OPWHEEL_CUDA_KERNEL(begin_call)();
  // Nothing may wait for a stream that is recording.
  call_.defers_checks |= call_.records_graph;
}

Device current_device() { return current_scope ? current_scope->device_ : Device{}; }

kernels::cuda::Call& cuda_call() { return current_scope->call_; }

kernels::cuda::AnyFunction find_cuda_kernel(const char* name) {
  const kernels::cuda::AnyFunction found = companion().find(name);
  if (!found) fail("internal error: no CUDA kernel is named ", name);
  return found;
}

}  // namespace opwheel::ops

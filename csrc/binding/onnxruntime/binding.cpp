// The rest of the interface. The runtime gives us CPU tensors alone, and records no gradients.
#include "binding/binding.h"

#include "binding/onnxruntime/threads.h"
#include "binding/text.h"

namespace opwheel {
namespace {

// The exporter writes an upstream name as the op that it calls.
[[noreturn]] void fail_for_upstream_names() {
  fail("internal error: onnxruntime's library has no upstream names");
}

}  // namespace

void Tensor::scatter_from(int64_t, const Tensor&, const Tensor&) const {
  fail_for_upstream_names();
}

namespace binding {

kernels::ThreadPool host_threads() { return onnxruntime::PoolScope::pool(); }

bool is_pinned() { return false; }

Values call(const Operator& op, Values& arguments) { return op.run(arguments); }

bool wants_gradient(const Tensor&) { return false; }

Tensor new_seed() { fail_for_upstream_names(); }

Tensor copy_if_recording(const Tensor& tensor) { return tensor; }

DeviceGuard::DeviceGuard(Device) : handle_(nullptr) {}

// Clang warns of a member that is never read.
DeviceGuard::~DeviceGuard() { static_cast<void>(handle_); }

}  // namespace binding
}  // namespace opwheel

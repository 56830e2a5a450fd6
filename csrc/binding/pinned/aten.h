// What the pinned binding's files share.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "binding/operator.h"

// OPWHEEL_TORCH_MAJOR and OPWHEEL_TORCH_MINOR come from the build.
#define OPWHEEL_TORCH_AT_LEAST(major, minor) \
  (OPWHEEL_TORCH_MAJOR * 100 + OPWHEEL_TORCH_MINOR >= (major) * 100 + (minor))

namespace opwheel::binding {

inline at::Tensor& aten(const Tensor& tensor) { return *static_cast<at::Tensor*>(tensor.handle()); }

inline at::Device aten(Device device) {
  return {static_cast<c10::DeviceType>(device.type), static_cast<c10::DeviceIndex>(device.index)};
}

inline Tensor wrap(at::Tensor tensor) { return Tensor(new at::Tensor(std::move(tensor))); }

// The Autograd kernel of every op that has gradients. See Note [Formulas].
void run_with_autograd(const Operator& op, const c10::OperatorHandle& handle,
                       torch::jit::Stack& stack);

// The Autocast kernel of every op that has one, to run with autocast off. See Note [Autocast].
void run_with_autocast(const Operator& op, const c10::OperatorHandle& handle,
                       torch::jit::Stack& stack);

}  // namespace opwheel::binding

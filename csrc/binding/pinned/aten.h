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

// Of a tensor or a list of them. Any other value has none.
inline std::vector<at::Tensor> tensors_in(const c10::IValue& value) {
  if (value.isTensorList()) return value.toTensorVector();
  if (value.isTensor() && value.toTensor().defined()) return {value.toTensor()};
  return {};
}

// A list is replaced and not written to, since the caller has it too.
template <class Change>
void change_tensors(c10::IValue& value, const Change& change) {
  std::vector<at::Tensor> tensors = tensors_in(value);
  if (tensors.empty()) return;
  for (at::Tensor& tensor : tensors) tensor = change(tensor);
  value = value.isTensor() ? c10::IValue(tensors.front()) : c10::IValue(tensors);
}

[[noreturn]] inline void refuse(const Operator& op, const std::string& why) {
  throw std::runtime_error(std::string(op.schema.name) + ": " + why);
}

inline bool may_have_derivative(const at::Tensor& tensor) {
  return tensor.is_floating_point() || tensor.is_complex();
}

// In `slots`, a tensor that was not saved stands as its shape.
c10::IValue evaluate(const Formula& formula, const Operator& op, const torch::jit::Stack& slots,
                     const std::vector<bool>& needed = {});

// Whether an argument has a tangent. Throws if the op can do nothing with it.
bool needs_tangents(const Operator& op, torch::jit::Stack::const_iterator arguments);
// `slots` has the arguments and the results, and the results get their tangents.
void set_tangents(const Operator& op, torch::jit::Stack slots);

// The Autograd kernel of every op that has gradients. See Note [Formulas].
void run_with_autograd(const Operator& op, const c10::OperatorHandle& handle,
                       torch::jit::Stack& stack);

// The Autocast kernel of every op that has one, to run with autocast off. See Note [Autocast].
void run_with_autocast(const Operator& op, const c10::OperatorHandle& handle,
                       torch::jit::Stack& stack);

}  // namespace opwheel::binding

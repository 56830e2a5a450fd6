// python/opwheel/_autocast.py is the twin of this for the stable binding. See Note [Autocast].
#include <algorithm>

#include "binding/pinned/aten.h"

namespace opwheel::binding {
namespace {

// As torch's autocast, it leaves float64 alone.
bool is_castable(const c10::IValue& value) {
  if (!value.isTensor() || !value.toTensor().defined()) return false;
  const at::ScalarType type = value.toTensor().scalar_type();
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

void cast_from(size_t first, torch::jit::Stack& stack, at::ScalarType type) {
  for (size_t i = first; i < stack.size(); ++i) {
    if (is_castable(stack[i])) stack[i] = stack[i].toTensor().to(type);
  }
}

}  // namespace

void run_with_autocast(const Operator& op, const c10::OperatorHandle& handle,
                       torch::jit::Stack& stack) {
  const size_t first = stack.size() - op.schema.arguments.size();
  if (!is_castable(stack[first + op.autocast_like])) return handle.callBoxed(&stack);
  const at::ScalarType type = stack[first + op.autocast_like].toTensor().scalar_type();
  const auto differs = [type](const c10::IValue& value) {
    return is_castable(value) && value.toTensor().scalar_type() != type;
  };
  if (std::none_of(stack.begin() + first, stack.end(), differs)) return handle.callBoxed(&stack);

  cast_from(first, stack, at::kFloat);
  handle.callBoxed(&stack);
  cast_from(first, stack, type);
}

}  // namespace opwheel::binding

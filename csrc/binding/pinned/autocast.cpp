// python/opwheel/_torch/autocast.py is the twin of this for the stable binding.
// See Note [Autocast].
#include <algorithm>

#include "binding/pinned/aten.h"

namespace opwheel::binding {
namespace {

// As torch's autocast, it leaves float64 alone.
bool is_castable(const at::Tensor& tensor) {
  if (!tensor.defined()) return false;
  const at::ScalarType type = tensor.scalar_type();
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

std::vector<at::ScalarType> castable_types_in(const c10::IValue& value) {
  std::vector<at::ScalarType> types;
  for (const at::Tensor& tensor : tensors_in(value)) {
    if (is_castable(tensor)) types.push_back(tensor.scalar_type());
  }
  return types;
}

void cast_from(size_t first, torch::jit::Stack& stack, at::ScalarType type) {
  for (size_t i = first; i < stack.size(); ++i) {
    change_tensors(stack[i], [type](const at::Tensor& tensor) {
      return is_castable(tensor) ? tensor.to(type) : tensor;
    });
  }
}

}  // namespace

void run_with_autocast(const Operator& op, const c10::OperatorHandle& handle,
                       torch::jit::Stack& stack) {
  const size_t first = stack.size() - op.schema.arguments.size();
  const auto like = castable_types_in(stack[first + op.autocast_like]);
  if (like.empty()) return handle.callBoxed(&stack);
  const at::ScalarType type = like.front();
  const auto differs = [type](const c10::IValue& value) {
    const auto types = castable_types_in(value);
    return std::any_of(types.begin(), types.end(), [type](auto each) { return each != type; });
  };
  if (std::none_of(stack.begin() + first, stack.end(), differs)) return handle.callBoxed(&stack);

  cast_from(first, stack, at::kFloat);
  handle.callBoxed(&stack);
  cast_from(first, stack, type);
}

}  // namespace opwheel::binding

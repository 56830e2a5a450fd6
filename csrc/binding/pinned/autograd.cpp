// Records each op for the backward pass. python/opwheel/_torch/autograd.py is its twin for the
// stable binding. See Note [Formulas].
//
// It makes its node as torch's own ops do, since torch.func refuses a torch::autograd::Function.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>

#include "binding/pinned/aten.h"

namespace opwheel::binding {
namespace {

using torch::autograd::variable_list;
using torch::jit::Stack;

// An input of the node: a tensor in the `item`th argument of a gradient.
struct Input {
  const Derivative* gradient;
  size_t item;
  size_t place;  // in a list

  int argument() const { return gradient->arguments[item]; }
};

// An argument or a result, as far as the backward pass must know it.
struct Kept {
  c10::IValue stand_in;  // for a tensor, its shape
  bool is_list;
  size_t count;  // of tensors
  std::vector<torch::autograd::SavedVariable> saved{};
  // Of a result that is a list, to make zeros from.
  std::vector<std::pair<Shape, at::TensorOptions>> outlines{};

  c10::IValue value_of(const variable_list& tensors) const {
    return is_list ? c10::IValue(tensors) : c10::IValue(tensors.front());
  }
};

Kept keep(const c10::IValue& slot, bool is_used, bool is_result) {
  const variable_list tensors = tensors_in(slot);
  Kept kept{{}, slot.isTensorList(), tensors.size()};
  if (tensors.empty()) {
    // A script may change its own list.
    if (!slot.isTensor()) kept.stand_in = slot.isList() ? slot.deepcopy() : slot;
  } else {
    // A choice asks only whether a list was given.
    kept.stand_in = kept.is_list ? c10::IValue(true) : c10::IValue(tensors.front().sizes().vec());
  }
  for (const at::Tensor& tensor : tensors) {
    if (is_used) kept.saved.emplace_back(tensor, is_result);
    if (is_result && kept.is_list)
      kept.outlines.emplace_back(tensor.sizes().vec(), tensor.options());
  }
  return kept;
}

bool any_defined(const variable_list& tensors) {
  return std::any_of(tensors.begin(), tensors.end(), std::mem_fn(&at::Tensor::defined));
}

struct Backward : torch::autograd::Node {
  Backward(const Operator& op, std::vector<Input> inputs, const variable_list& tensors)
      : Node(torch::autograd::collect_next_edges(tensors)), op(op), inputs(std::move(inputs)) {}

#if OPWHEEL_TORCH_AT_LEAST(2, 13)
  using Pointer = c10::intrusive_ptr<Backward>;
  static Pointer make(const Operator& op, std::vector<Input> inputs, const variable_list& tensors) {
    return c10::make_intrusive<Backward>(op, std::move(inputs), tensors);
  }
  c10::intrusive_ptr<Node> pointer() { return getptr(); }
#else
  using Pointer = std::shared_ptr<Backward>;
  static Pointer make(const Operator& op, std::vector<Input> inputs, const variable_list& tensors) {
    return {new Backward(op, std::move(inputs), tensors), torch::autograd::deleteNode};
  }
  std::shared_ptr<Node> pointer() { return shared_from_this(); }
#endif

  std::string name() const override {
    return std::string(op.schema.name).replace(op.schema.name_space().size(), 2, "_") + "Backward";
  }

  void release_variables() override {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (Kept& each : kept) {
      for (auto& variable : each.saved) variable.reset_data();
    }
  }

  variable_list apply(variable_list&& grads) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    variable_list input_grads(inputs.size());
    if (!any_defined(grads)) return input_grads;
    Stack slots = restored_slots();
    push_gradients(grads, slots);
    std::vector<bool> needed(slots.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
#if OPWHEEL_TORCH_AT_LEAST(2, 0)
      if (!task_should_compute_output(i)) continue;
#endif
      needed[inputs[i].argument()] = true;
    }

    // The inputs of one formula are neighbours, so it is evaluated once.
    const Derivative* evaluated = nullptr;
    c10::IValue value;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Input& input = inputs[i];
      if (!needed[input.argument()]) continue;
      if (std::exchange(evaluated, input.gradient) != input.gradient) {
        value = evaluate(input.gradient->formula, op, slots, needed);
      }
      const c10::IValue own = value.isTuple() ? value.toTuple()->elements()[input.item] : value;
      if (own.isNone()) continue;
      input_grads[i] = own.isTensorList() ? own.toTensorList().get(input.place) : own.toTensor();
    }
    return input_grads;
  }

  Stack restored_slots() {
    Stack slots;
    slots.reserve(kept.size() + op.schema.results.size());
    for (const Kept& each : kept) {
      variable_list tensors;
      for (const auto& variable : each.saved) tensors.push_back(variable.unpack(pointer()));
      slots.push_back(tensors.empty() ? each.stand_in : each.value_of(tensors));
    }
    return slots;
  }

  // Adds the slots grad0, grad1, ...
  void push_gradients(const variable_list& grads, Stack& slots) const {
    auto next = grads.begin();
    for (size_t result = 0; result < op.schema.results.size(); ++result) {
      const Kept& each = kept[op.schema.arguments.size() + result];
      variable_list own(next, next + each.count);
      next += each.count;
      const bool arrived = any_defined(own);
      if (arrived && op.schema.results.size() > 1 && !has_derivative(op, result)) {
        refuse(op, "result " + std::to_string(result) + " has no derivative");
      }
      for (size_t i = 0; arrived && i < own.size(); ++i) {
        if (!own[i].defined()) {
          own[i] = at::zeros(each.outlines[i].first, each.outlines[i].second);
        } else if (own[i].layout() != at::kStrided) {
          // A sparse embedding of the result gives a sparse gradient.
          own[i] = own[i].to_dense();
        }
      }
      slots.push_back(arrived ? each.value_of(own) : c10::IValue());
    }
  }

  void become_origin_of(at::Tensor& result) {
    if (!may_have_derivative(result)) {
      add_input_metadata(undefined_input{});
      return;
    }
    torch::autograd::create_gradient_edge(result, pointer());
  }

  const Operator& op;
  const std::vector<Input> inputs;
  std::vector<Kept> kept;  // the arguments, then the results
};

// Memory that is somebody else's, as a DJL array's is, may be gone by the backward pass.
at::Tensor copy_if_borrowed(const at::Tensor& tensor) {
  if (!tensor.has_storage() || tensor.storage().resizable()) return tensor;
  const c10::DataPtr& memory = tensor.storage().data_ptr();
  return memory.get() && !memory.get_context() ? tensor.clone() : tensor;
}

std::vector<Input> inputs_of(const Operator& op, Stack::const_iterator arguments) {
  std::vector<Input> inputs;
  if (!c10::GradMode::is_enabled()) return inputs;
  for (const Derivative& gradient : op.gradients) {
    for (size_t item = 0; item < gradient.arguments.size(); ++item) {
      const variable_list tensors = tensors_in(arguments[gradient.arguments[item]]);
      for (size_t place = 0; place < tensors.size(); ++place) {
        if (tensors[place].requires_grad()) inputs.push_back({&gradient, item, place});
      }
    }
  }
  return inputs;
}

void run_below_autograd(const c10::OperatorHandle& handle, Stack& stack) {
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  handle.callBoxed(&stack);
}

}  // namespace

void run_with_autograd(const Operator& op, const c10::OperatorHandle& handle, Stack& stack) {
  const size_t count = op.schema.arguments.size(), first = stack.size() - count;
  const bool has_tangents = needs_tangents(op, stack.begin() + first);
  std::vector<Input> inputs = inputs_of(op, stack.begin() + first);
  if (inputs.empty() && !has_tangents) return run_below_autograd(handle, stack);

  std::vector<bool> is_used(count + 2 * op.schema.results.size());
  for (const Input& input : inputs) mark_used_slots(input.gradient->formula, is_used);
  for (size_t i = 0; i < count; ++i) {
    if (is_used[i]) change_tensors(stack[first + i], copy_if_borrowed);
  }
  Stack slots(stack.begin() + first, stack.end());
  run_below_autograd(handle, stack);
  slots.insert(slots.end(), stack.begin() + first, stack.end());

  Backward::Pointer node;
  if (!inputs.empty()) {
    variable_list tensors;
    for (const Input& input : inputs) {
      const c10::IValue& argument = slots[input.argument()];
      tensors.push_back(argument.isTensor() ? argument.toTensor()
                                            : argument.toTensorList().get(input.place));
    }
    node = Backward::make(op, std::move(inputs), tensors);
    for (size_t i = count; i < slots.size(); ++i) {
      for (at::Tensor& result : tensors_in(slots[i])) node->become_origin_of(result);
    }
  }
  // In this order, since a tangent may depend on a result, and a result is saved with its tangent.
  if (has_tangents) set_tangents(op, slots);
  if (!node) return;
  node->kept.reserve(slots.size());
  for (size_t i = 0; i < slots.size(); ++i)
    node->kept.push_back(keep(slots[i], is_used[i], i >= count));
}

}  // namespace opwheel::binding

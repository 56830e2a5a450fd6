// Evaluates gradient formulas in C++. python/opwheel/_autograd.py is its twin for the stable
// binding. See Note [Formulas].
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <array>

#include "binding/pinned/aten.h"

namespace opwheel::binding {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using torch::jit::Stack;

c10::IValue call_op(const Formula& call, Stack arguments) {
  const std::string name = std::string(call.name_space) + "::" + std::string(call.name);
  const c10::OperatorHandle handle = c10::Dispatcher::singleton().findSchemaOrThrow(
      name.c_str(), std::string(call.overload).c_str());
  const auto& declared = handle.schema().arguments();
  while (arguments.size() < declared.size()) {
    arguments.push_back(declared[arguments.size()].default_value().value());
  }
  handle.callBoxed(&arguments);
  return arguments.size() == 1 ? arguments.front() : c10::ivalue::Tuple::create(arguments);
}

// In `slots`, a tensor that was not saved stands as its shape.
c10::IValue evaluate(const Formula& formula, const Operator& op, const Stack& slots,
                     const std::vector<bool>& needed) {
  const auto operand = [&](size_t i) { return evaluate(formula.operands[i], op, slots, needed); };
  const auto shape = [&] {
    const c10::IValue& slot = slots[formula.value];
    return slot.isTensor() ? slot.toTensor().sizes().vec() : slot.toIntVector();
  };
  switch (formula.kind) {
    case Formula::Kind::None: return {};
    case Formula::Kind::Bool: return formula.value != 0;
    case Formula::Kind::Int: return formula.value;
    case Formula::Kind::Slot: return slots[formula.value];
    case Formula::Kind::LastDim: return static_cast<int64_t>(shape().size()) - 1;
    case Formula::Kind::NeedsGrad: return static_cast<bool>(needed[formula.value]);
    case Formula::Kind::Size: {
      const Shape sizes = shape();
      const int64_t dim = operand(0).toInt();
      return sizes.at(dim < 0 ? dim + sizes.size() : dim);
    }
    case Formula::Kind::Choice: {
      const c10::IValue& condition = slots[formula.value];
      return operand((condition.isBool() ? condition.toBool() : !condition.isNone()) ? 0 : 1);
    }
    case Formula::Kind::Call: {
      Stack arguments;
      for (size_t i = 0; i < formula.operands.size(); ++i) arguments.push_back(operand(i));
      return call_op(formula, std::move(arguments));
    }
    case Formula::Kind::NewSeed:
    case Formula::Kind::Unsupported: break;
  }
  throw std::runtime_error(std::string(op.schema.name) +
                           ": a derivative of this order is not supported");
}

// An input of the autograd node: the `item`th argument of a gradient.
struct Edge {
  const Gradient* gradient;
  size_t item;

  int argument() const { return gradient->arguments[item]; }
};

std::vector<bool> used_slots(const Operator& op, const std::vector<Edge>& edges) {
  std::vector<bool> used(op.schema.arguments.size() + op.schema.results.size() + 1);
  for (const Edge& edge : edges) mark_used_slots(edge.gradient->formula, used);
  return used;
}

// Its memory is somebody else's, as a DJL array's is, and may be gone by the backward pass.
bool is_borrowed(const c10::IValue& argument) {
  if (!argument.isTensor() || !argument.toTensor().defined()) return false;
  const at::Tensor& tensor = argument.toTensor();
  if (!tensor.has_storage() || tensor.storage().resizable()) return false;
  const c10::DataPtr& memory = tensor.storage().data_ptr();
  return memory.get() && !memory.get_context();
}

// One call of an op, which outlives the forward pass inside the autograd context.
struct Call : torch::CustomClassHolder {
  explicit Call(const Operator& op) : op(op) {}

  const Operator& op;
  std::vector<Edge> edges;
  Stack slots;
  std::vector<size_t> saved_slots;
};

struct Invocation {
  c10::intrusive_ptr<Call> call;
  const c10::OperatorHandle& handle;
};

// In old torch an autograd function sees no tensor inside a list, so it takes a fixed number.
using Input = decltype(c10::IValue().toOptional<at::Tensor>());
constexpr size_t kMostInputs = 5;

struct OpwheelFunction : torch::autograd::Function<OpwheelFunction> {
  static variable_list forward(AutogradContext* context, const Input&, const Input&, const Input&,
                               const Input&, const Input&, const Invocation* invocation) {
    Call& call = *invocation->call;
    Stack stack = call.slots;
    {
      const at::AutoDispatchBelowADInplaceOrView no_autograd;
      invocation->handle.callBoxed(&stack);
    }
    variable_list results, saved;
    for (const c10::IValue& result : stack) {
      // Old torch aborts on an undefined result, so run_with_autograd puts each None back.
      if (!result.isNone()) results.push_back(result.toTensor());
      call.slots.push_back(result);
    }

    const std::vector<bool> used = used_slots(call.op, call.edges);
    for (size_t i = 0; i < call.slots.size(); ++i) {
      if (!call.slots[i].isTensor()) continue;
      const at::Tensor tensor = call.slots[i].toTensor();
      call.slots[i] = tensor.defined() ? c10::IValue(tensor.sizes().vec()) : c10::IValue();
      if (!used[i] || !tensor.defined()) continue;
      saved.push_back(tensor);
      call.saved_slots.push_back(i);
    }
    context->save_for_backward(saved);
    context->saved_data["call"] = c10::IValue::make_capsule(invocation->call);
    context->set_materialize_grads(false);
    return results;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const Call& call = static_cast<const Call&>(*context->saved_data.at("call").toCapsule());
    // The last one stands for `invocation`.
    variable_list input_grads(kMostInputs + 1);
    const auto grad = std::find_if(grads.begin(), grads.end(),
                                   [](const at::Tensor& each) { return each.defined(); });
    if (grad == grads.end()) return input_grads;

    Stack slots = call.slots;
    const variable_list saved = context->get_saved_variables();
    for (size_t i = 0; i < saved.size(); ++i) slots[call.saved_slots[i]] = saved[i];
    // A sparse embedding of the result gives a sparse gradient.
    slots.emplace_back(grad->layout() == at::kStrided ? *grad : grad->to_dense());
    std::vector<bool> needed(slots.size());
    for (size_t i = 0; i < call.edges.size(); ++i) {
#if OPWHEEL_TORCH_AT_LEAST(2, 0)
      if (!context->needs_input_grad(i)) continue;
#endif
      needed[call.edges[i].argument()] = true;
    }

    // The edges of one formula are neighbours, so it is evaluated once.
    const Gradient* evaluated = nullptr;
    c10::IValue value;
    for (size_t i = 0; i < call.edges.size(); ++i) {
      const Edge& edge = call.edges[i];
      if (!needed[edge.argument()]) continue;
      if (std::exchange(evaluated, edge.gradient) != edge.gradient) {
        value = evaluate(edge.gradient->formula, call.op, slots, needed);
      }
      const c10::IValue own = value.isTuple() ? value.toTuple()->elements()[edge.item] : value;
      if (!own.isNone()) input_grads[i] = own.toTensor();
    }
    return input_grads;
  }
};

}  // namespace

void run_with_autograd(const Operator& op, const c10::OperatorHandle& handle, Stack& stack) {
  const auto arguments = stack.end() - op.schema.arguments.size();
  std::vector<Edge> edges;
  for (const Gradient& gradient : op.gradients) {
    for (Edge edge{&gradient, 0}; edge.item < gradient.arguments.size(); ++edge.item) {
      const c10::IValue& argument = arguments[edge.argument()];
      if (!argument.isTensor() || !argument.toTensor().defined()) continue;
      // Else the tangent would be dropped, and the derivative silently 0.
      if (argument.toTensor()._fw_grad(/*level=*/0).defined()) {
        throw std::runtime_error(std::string(op.schema.name) +
                                 ": forward-mode differentiation is not supported");
      }
      if (!c10::GradMode::is_enabled() || !argument.toTensor().requires_grad()) continue;
      edges.push_back(edge);
    }
  }
  if (edges.empty()) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    return handle.callBoxed(&stack);
  }

  const std::vector<bool> saved = used_slots(op, edges);
  for (size_t i = 0; i < op.schema.arguments.size(); ++i) {
    if (saved[i] && is_borrowed(arguments[i])) arguments[i] = arguments[i].toTensor().clone();
  }
  std::array<Input, kMostInputs> inputs;
  for (size_t i = 0; i < edges.size(); ++i)
    inputs.at(i) = arguments[edges[i].argument()].toTensor();

  const Invocation invocation{c10::make_intrusive<Call>(op), handle};
  invocation.call->edges = std::move(edges);
  invocation.call->slots.assign(arguments, stack.end());
  stack.erase(arguments, stack.end());
  variable_list results =
      OpwheelFunction::apply(inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], &invocation);
  const Stack& slots = invocation.call->slots;
  for (size_t i = op.schema.arguments.size(), next = 0; i < slots.size(); ++i) {
    stack.push_back(slots[i].isNone() ? c10::IValue() : c10::IValue(std::move(results[next++])));
  }
}

}  // namespace opwheel::binding

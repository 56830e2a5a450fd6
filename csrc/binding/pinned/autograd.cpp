// Evaluates gradient formulas in C++. python/opwheel/_torch/autograd.py is its twin for the stable
// binding. See Note [Formulas].
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "binding/pinned/aten.h"

#if !OPWHEEL_TORCH_AT_LEAST(2, 1)
// An autograd function of old torch would see no tensor inside a list.
template <>
inline void torch::autograd::ExtractVariables::operator()<at::TensorList>(
    const at::TensorList& tensors) {
  for (const at::Tensor& tensor : tensors) (*this)(tensor);
}
#endif

namespace opwheel::binding {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using torch::jit::Stack;

[[noreturn]] void refuse(const Operator& op, const std::string& why) {
  throw std::runtime_error(std::string(op.schema.name) + ": " + why);
}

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
  refuse(op, "a derivative of this order is not supported");
}

// Deals a flat list out to the slots that it came from.
class Dealer {
 public:
  explicit Dealer(variable_list tensors) : tensors_(std::move(tensors)) {}

  variable_list take(size_t count) {
    next_ += count;
    return {tensors_.begin() + (next_ - count), tensors_.begin() + next_};
  }

 private:
  variable_list tensors_;
  size_t next_ = 0;
};

// The tensors of an argument or a result, as far as the backward pass must know them.
struct Outline {
  bool is_list;
  size_t count;

  c10::IValue value_of(const variable_list& tensors) const {
    return is_list ? c10::IValue(tensors) : c10::IValue(tensors.front());
  }
};

// An input of the autograd node: a tensor in the `item`th argument of a gradient.
struct Edge {
  const Gradient* gradient;
  size_t item;
  size_t place;  // in a list

  int argument() const { return gradient->arguments[item]; }
};

// Memory that is somebody else's, as a DJL array's is, may be gone by the backward pass.
at::Tensor copy_if_borrowed(const at::Tensor& tensor) {
  if (!tensor.has_storage() || tensor.storage().resizable()) return tensor;
  const c10::DataPtr& memory = tensor.storage().data_ptr();
  return memory.get() && !memory.get_context() ? tensor.clone() : tensor;
}

// One call of an op, which outlives the forward pass inside the autograd context.
struct Call : torch::CustomClassHolder {
  explicit Call(const Operator& op)
      : op(op), is_used(op.schema.arguments.size() + 2 * op.schema.results.size()) {}

  const Operator& op;
  std::vector<Edge> edges;
  std::vector<bool> is_used;  // for each slot: by the formulas of `edges`
  Stack slots;
  std::vector<Outline> outlines;
  std::vector<std::pair<Shape, at::TensorOptions>> listed_results;
};

struct Invocation {
  c10::intrusive_ptr<Call> call;
  const c10::OperatorHandle& handle;
};

// Adds the slots grad0, grad1, ...
void push_gradients(const Call& call, const variable_list& grads, Stack& slots) {
  const Schema& schema = call.op.schema;
  Dealer dealer(grads);
  size_t listed = 0;
  for (size_t result = 0; result < schema.results.size(); ++result) {
    const Outline& outline = call.outlines[schema.arguments.size() + result];
    variable_list own = dealer.take(outline.count);
    const bool arrived =
        std::any_of(own.begin(), own.end(), [](const at::Tensor& each) { return each.defined(); });
    if (arrived && !has_derivative(call.op, result)) {
      refuse(call.op, "result " + std::to_string(result) + " has no derivative");
    }
    for (size_t i = 0; arrived && i < own.size(); ++i) {
      if (!own[i].defined()) {
        const auto& [shape, options] = call.listed_results[listed + i];
        own[i] = at::zeros(shape, options);
      } else if (own[i].layout() != at::kStrided) {
        // A sparse embedding of the result gives a sparse gradient.
        own[i] = own[i].to_dense();
      }
    }
    if (outline.is_list) listed += outline.count;
    slots.push_back(arrived ? outline.value_of(own) : c10::IValue());
  }
}

struct OpwheelFunction : torch::autograd::Function<OpwheelFunction> {
  static variable_list forward(AutogradContext* context, at::TensorList,
                               const Invocation* invocation) {
    Call& call = *invocation->call;
    Stack stack = call.slots;
    {
      const at::AutoDispatchBelowADInplaceOrView no_autograd;
      invocation->handle.callBoxed(&stack);
    }
    variable_list results, saved;
    for (const c10::IValue& result : stack) {
      for (const at::Tensor& tensor : tensors_in(result)) {
        results.push_back(tensor);
        if (result.isTensorList()) {
          call.listed_results.emplace_back(tensor.sizes().vec(), tensor.options());
        }
      }
      call.slots.push_back(result);
    }
    for (size_t i = 0; i < call.slots.size(); ++i) {
      c10::IValue& slot = call.slots[i];
      const variable_list tensors = tensors_in(slot);
      call.outlines.push_back({slot.isTensorList(), tensors.size()});
      if (call.is_used[i]) saved.insert(saved.end(), tensors.begin(), tensors.end());
      if (slot.isTensor()) {
        slot = tensors.empty() ? c10::IValue() : c10::IValue(tensors.front().sizes().vec());
      } else if (!tensors.empty()) {
        slot = true;  // a choice asks only whether the list was given
      } else if (slot.isList()) {
        slot = slot.deepcopy();  // a script may change its own
      }
    }
    context->save_for_backward(saved);
    context->saved_data["call"] = c10::IValue::make_capsule(invocation->call);
    context->set_materialize_grads(false);
    return results;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const Call& call = static_cast<const Call&>(*context->saved_data.at("call").toCapsule());
    // The last one stands for `invocation`.
    variable_list input_grads(call.edges.size() + 1);
    const auto is_defined = [](const at::Tensor& each) { return each.defined(); };
    if (std::none_of(grads.begin(), grads.end(), is_defined)) return input_grads;

    Stack slots = call.slots;
    Dealer saved(context->get_saved_variables());
    for (size_t i = 0; i < slots.size(); ++i) {
      const Outline& outline = call.outlines[i];
      if (call.is_used[i] && outline.count) slots[i] = outline.value_of(saved.take(outline.count));
    }
    push_gradients(call, grads, slots);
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
      if (own.isNone()) continue;
      input_grads[i] = own.isTensorList() ? own.toTensorList().get(edge.place) : own.toTensor();
    }
    return input_grads;
  }
};

std::vector<Edge> edges_of(const Operator& op, Stack::const_iterator arguments) {
  std::vector<Edge> edges;
  for (const Gradient& gradient : op.gradients) {
    for (size_t item = 0; item < gradient.arguments.size(); ++item) {
      const variable_list tensors = tensors_in(arguments[gradient.arguments[item]]);
      for (size_t place = 0; place < tensors.size(); ++place) {
        // Else the tangent would be dropped, and the derivative silently 0.
        if (tensors[place]._fw_grad(/*level=*/0).defined()) {
          refuse(op, "forward-mode differentiation is not supported");
        }
        if (c10::GradMode::is_enabled() && tensors[place].requires_grad()) {
          edges.push_back({&gradient, item, place});
        }
      }
    }
  }
  return edges;
}

}  // namespace

void run_with_autograd(const Operator& op, const c10::OperatorHandle& handle, Stack& stack) {
  const size_t count = op.schema.arguments.size();
  const auto arguments = stack.end() - count;
  std::vector<Edge> edges = edges_of(op, arguments);
  if (edges.empty()) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    return handle.callBoxed(&stack);
  }

  const Invocation invocation{c10::make_intrusive<Call>(op), handle};
  Call& call = *invocation.call;
  call.edges = std::move(edges);
  for (const Edge& edge : call.edges) mark_used_slots(edge.gradient->formula, call.is_used);
  call.slots.assign(arguments, stack.end());
  stack.erase(arguments, stack.end());
  for (size_t i = 0; i < count; ++i) {
    if (call.is_used[i]) change_tensors(call.slots[i], copy_if_borrowed);
  }
  variable_list inputs;
  for (const Edge& edge : call.edges) {
    const c10::IValue& argument = call.slots[edge.argument()];
    inputs.push_back(argument.isTensor() ? argument.toTensor()
                                         : argument.toTensorList().get(edge.place));
  }

  // The node has tensors alone, so each other result is put back from its slot.
  Dealer results(OpwheelFunction::apply(at::TensorList(inputs), &invocation));
  for (size_t i = count; i < call.slots.size(); ++i) {
    const Outline& outline = call.outlines[i];
    stack.push_back(outline.count ? outline.value_of(results.take(outline.count))
                                  : call.slots[i].deepcopy());
  }
}

}  // namespace opwheel::binding

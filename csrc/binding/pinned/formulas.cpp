// Evaluates formulas, and with them forward derivatives. python/opwheel/_torch/formulas.py is its
// twin for the stable binding. See Note [Formulas].
#include <ATen/ops/zeros_like.h>

#include <algorithm>

#include "binding/pinned/aten.h"

namespace opwheel::binding {
namespace {

using torch::jit::Stack;

// torch has only this one. torch.func nests by wrapping tensors.
constexpr int64_t kLevel = 0;

c10::IValue call_op(const Formula& call, const Operator& op, Stack arguments) {
  std::string name(call.name_space);
  name.append("::").append(call.name);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const auto found = dispatcher.findSchema({std::move(name), std::string(call.overload)});
  if (!found) {
    refuse(op,
           call.name_space == kCompositeNamespace
               ? "this derivative needs opwheel's Python package, on torch 2.0 or later"
               : "this derivative needs " + std::string(call.name) + ", which is not registered");
  }
  const c10::OperatorHandle& handle = *found;
  const auto& declared = handle.schema().arguments();
  while (arguments.size() < declared.size()) {
    arguments.push_back(declared[arguments.size()].default_value().value());
  }
  handle.callBoxed(&arguments);
  return arguments.size() == 1 ? arguments.front() : c10::ivalue::Tuple::create(arguments);
}

bool has_tangent(const c10::IValue& value) {
  if (value.isTensor())
    return value.toTensor().defined() && value.toTensor()._fw_grad(kLevel).defined();
  const auto tensors = tensors_in(value);
  return std::any_of(tensors.begin(), tensors.end(), has_tangent);
}

bool counts(const Derivative& derivative, Stack::const_iterator arguments) {
  return std::any_of(derivative.arguments.begin(), derivative.arguments.end(),
                     [&](int position) { return has_tangent(arguments[position]); });
}

at::Tensor tangent_or_zeros(const at::Tensor& tensor) {
  return has_tangent(tensor) ? tensor._fw_grad(kLevel).to(tensor.scalar_type())
                             : at::zeros_like(tensor);
}

std::vector<at::Tensor> tensors_among(const Stack& values) {
  std::vector<at::Tensor> all;
  for (const c10::IValue& value : values) {
    for (const at::Tensor& tensor : tensors_in(value)) all.push_back(tensor);
  }
  return all;
}

}  // namespace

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
      if (!formula.name.empty()) return operand(condition.toStringRef() == formula.name ? 0 : 1);
      return operand((condition.isBool() ? condition.toBool() : !condition.isNone()) ? 0 : 1);
    }
    case Formula::Kind::Call: {
      Stack arguments;
      arguments.reserve(formula.operands.size());
      for (size_t i = 0; i < formula.operands.size(); ++i) arguments.push_back(operand(i));
      return call_op(formula, op, std::move(arguments));
    }
    case Formula::Kind::Item: return operand(0).toTuple()->elements()[formula.value];
    case Formula::Kind::NewSeed:
    case Formula::Kind::Unsupported: break;
  }
  refuse(op,
         "a derivative of this order is not supported (as by a second backward pass, or by "
         "torch.func's grad, vjp or jacrev of a gradient)");
}

bool needs_tangents(const Operator& op, Stack::const_iterator arguments) {
  const bool any = std::any_of(op.gradients.begin(), op.gradients.end(),
                               [&](const Derivative& each) { return counts(each, arguments); });
  // Else the tangent would be dropped, and the derivative silently 0.
  if (any && op.tangents.empty()) {
    refuse(op,
           "forward-mode differentiation is not supported (as by forward_ad, or by torch.func's "
           "jvp, jacfwd or hessian)");
  }
  return any;
}

void set_tangents(const Operator& op, Stack slots) {
  const size_t count = op.schema.arguments.size(), first_tangent = slots.size();
  slots.resize(first_tangent + count);
  std::vector<const Formula*> terms;
  for (const Derivative& term : op.tangents) {
    if (!counts(term, slots.begin())) continue;
    terms.push_back(&term.formula);
    for (const int position : term.arguments) {
      change_tensors(slots[first_tangent + position] = slots[position], tangent_or_zeros);
    }
  }
  // Else the formulas' own calls would have tangents too.
  for (size_t i = 0; i < count; ++i) {
    change_tensors(slots[i], [](const at::Tensor& each) {
      return has_tangent(each) ? each._fw_primal(kLevel) : each;
    });
  }

  // Those of a list stand in its place.
  const std::vector<at::Tensor> results =
      tensors_among(Stack(slots.begin() + count, slots.begin() + first_tangent));
  std::vector<at::Tensor> sums(results.size());
  for (const Formula* term : terms) {
    const c10::IValue value = evaluate(*term, op, slots);
    const std::vector<at::Tensor> parts =
        tensors_among(value.isTuple() ? Stack(value.toTuple()->elements().vec()) : Stack{value});
    size_t i = 0;
    while (i + parts.size() < results.size() && !may_have_derivative(results[i])) ++i;
    for (const at::Tensor& part : parts) {
      if (may_have_derivative(results[i])) sums[i] = sums[i].defined() ? sums[i].add(part) : part;
      ++i;
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    if (!sums[i].defined()) continue;
    results[i]._set_fw_grad(sums[i].to(results[i].scalar_type()), kLevel, /*is_inplace_op=*/false);
  }
}

}  // namespace opwheel::binding

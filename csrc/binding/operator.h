// What the ops layer hands to a binding to register.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "binding/formula.h"
#include "binding/schema.h"
#include "binding/tensor.h"

namespace opwheel {

struct BareKernel;

// No std::string: Note [No torch in the interface].
using String = std::vector<char>;
using Tensors = std::vector<Tensor>;

inline std::string_view view_of(const String& string) { return {string.data(), string.size()}; }

// std::monostate is None, and a Shape is an int[].
using Value = std::variant<std::monostate, Tensor, int64_t, double, bool, String, Shape, Tensors>;
using Values = std::vector<Value>;

// Throws if it has none.
Value default_of(const Argument& argument);

// Calls `visit` for a tensor, or for each of a list.
template <class SomeValue, class Visit>
void for_each_tensor(SomeValue& value, const Visit& visit) {
  if (auto* tensor = std::get_if<Tensor>(&value)) visit(*tensor);
  if (auto* list = std::get_if<Tensors>(&value)) {
    for (auto& tensor : *list) visit(tensor);
  }
}

// A formula for the derivative with respect to some arguments.
struct Derivative {
  std::vector<int> arguments;
  Formula formula;
};

struct Operator {
  Schema schema;
  // From arguments to results. Throws nothing but std::runtime_error and torch's own errors,
  // since TorchSharp catches no others.
  std::function<Values(Values&)> run;
  // Every argument that can require a gradient is listed, if only with the formula None. With
  // several arguments, a formula gives a gradient for each, in their order.
  std::vector<Derivative> gradients{};
  // The results' tangents are the sum of these terms. One counts if any of its arguments has a
  // tangent. An op without any refuses forward mode.
  std::vector<Derivative> tangents{};
  // Note [Autocast]
  // Kernels compute the 16-bit floats in float32 anyway, so autocast has one job: to let an op that
  // wants one dtype take the mix of float32 and 16-bit tensors that autocast makes. The op then
  // runs in float32, and its floating result gets the dtype of the argument at this position.
  // It is -1 for an op that takes any mix by itself.
  int autocast_like = -1;
  // Of a random op, the position of the argument that callers draw from torch's generator.
  int seed = -1;
  // The position of a tensor that may be on the CPU, wherever the others are.
  int read_on_host = -1;
  // An alias that draws it, so that two equal calls must not be merged.
  bool is_random = false;
  // Of a public op.
  std::string_view summary{};
  // One, and a second if it has gradients.
  const BareKernel* bare_kernels = nullptr;
};

// False where the formulas read the gradients of other results and not of this one. A gradient that
// arrives there is an error, since it would be lost.
bool has_derivative(const Operator& op, size_t result);

}  // namespace opwheel

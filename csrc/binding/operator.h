// What the ops layer hands to a binding to register.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "binding/formula.h"
#include "binding/schema.h"
#include "binding/tensor.h"

namespace opwheel {

// std::monostate is None, and a Shape is an int[].
using Value = std::variant<std::monostate, Tensor, int64_t, double, bool, Shape>;
using Values = std::vector<Value>;

// With several arguments, the formula gives a gradient for each, in this order.
struct Gradient {
  std::vector<int> arguments;
  Formula formula;
};

struct Operator {
  Schema schema;
  // From arguments to results. Throws nothing but std::runtime_error and torch's own errors,
  // since TorchSharp catches no others.
  std::function<Values(Values&)> run;
  // Every argument that can require a gradient is listed, if only with the formula None.
  std::vector<Gradient> gradients{};
  // Note [Autocast]
  // Kernels compute the 16-bit floats in float32 anyway, so autocast has one job: to let an op that
  // wants one dtype take the mix of float32 and 16-bit tensors that autocast makes. The op then
  // runs in float32, and its floating result gets the dtype of the argument at this position.
  // It is -1 for an op that takes any mix by itself.
  int autocast_like = -1;
  // It draws from torch's generator, so two equal calls must not be merged.
  bool is_random = false;
};

}  // namespace opwheel

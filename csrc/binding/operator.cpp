#include "binding/operator.h"

#include <algorithm>

#include "binding/text.h"

namespace opwheel {

Value default_of(const Argument& argument) {
  if (!argument.default_value) fail(argument.name, " is missing, and has no default");
  const auto as_value = [](const auto& constant) -> Value {
    if constexpr (std::is_same_v<decltype(constant), const std::string_view&>) {
      return String(constant.begin(), constant.end());
    } else {
      return constant;
    }
  };
  return std::visit(as_value, *argument.default_value);
}

bool has_derivative(const Operator& op, size_t result) {
  const size_t results = op.schema.results.size(), first = op.schema.arguments.size() + results;
  std::vector<bool> used(first + results);
  for (const Derivative& gradient : op.gradients) mark_used_slots(gradient.formula, used);
  return used[first + result] || std::count(used.begin() + first, used.end(), true) == 0;
}

}  // namespace opwheel

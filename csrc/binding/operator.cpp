#include "binding/operator.h"

#include <algorithm>

namespace opwheel {

bool has_derivative(const Operator& op, size_t result) {
  const size_t results = op.schema.results.size(), first = op.schema.arguments.size() + results;
  std::vector<bool> used(first + results);
  for (const Derivative& gradient : op.gradients) mark_used_slots(gradient.formula, used);
  return used[first + result] || std::count(used.begin() + first, used.end(), true) == 0;
}

}  // namespace opwheel

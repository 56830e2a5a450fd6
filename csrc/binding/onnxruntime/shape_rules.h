// A node's attribute `shapes`: what the exporter knows of its outputs, as in "[rowptr.0-1,x.1],?".
//
// Each output has a list of sizes, or ? if values decide one. A size is a product of numbers, int
// arguments and sizes of tensor arguments, perhaps with a number added, and is at least 0.
#pragma once

#include <optional>

#include "binding/operator.h"

namespace opwheel::onnxruntime {

struct SizeRule {
  struct Factor {
    int argument;    // or -1 for `number` itself
    int64_t number;  // of a tensor, the dimension
  };

  std::vector<Factor> factors;
  int64_t added = 0;
};

using ShapeRule = std::optional<std::vector<SizeRule>>;

std::vector<ShapeRule> parse_shape_rules(std::string_view text, const Schema& schema);

// Nothing if the arguments do not fit the rule. The op will then say what is wrong with them.
std::optional<Shape> shape_by(const ShapeRule& rule, const Values& arguments);

}  // namespace opwheel::onnxruntime

#include "ops/table.h"

#include <algorithm>

#include "binding/scanner.h"
#include "ops/checks.h"
#include "ops/device.h"

namespace opwheel::ops {
namespace {

// Gives the device of the tensors. A seed is only read as a number, so it may be anywhere.
Device check_tensors(const Schema& schema, const Values& arguments) {
  const Tensor* first = nullptr;
  std::string_view first_name;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&arguments[i]);
    if (!tensor) continue;
    const std::string_view name = schema.arguments[i].name;
    check_readable(name, *tensor);
    if (!first) {
      first = tensor;
      first_name = name;
    } else if (name != "seed") {
      check_same_device(name, *tensor, first_name, *first);
    }
  }
  return first ? first->device() : Device{};
}

int position_in(const Schema& schema, std::string_view argument) {
  const int position = schema.position_of(argument);
  if (position < 0) fail(schema.name, " has no argument ", argument);
  return position;
}

}  // namespace

void Table::add_op(const char* schema, Values (*function)(Values&),
                   std::initializer_list<GradientText> gradients, AutocastLike autocast) {
  Operator& op = ops_.emplace_back(Operator{Schema(schema), nullptr});
  op.run = [&op, function](Values& arguments) {
    return naming_errors(op.schema.name, [&] {
      const DeviceScope scope(check_tensors(op.schema, arguments));
      return function(arguments);
    });
  };
  for (const GradientText& gradient : gradients) {
    std::vector<int> arguments;
    Scanner names(gradient.arguments);
    do arguments.push_back(position_in(op.schema, names.word()));
    while (names.accept(","));
    op.gradients.push_back({arguments, parse_formula(gradient.formula, op.schema)});
  }
  if (autocast.argument) op.autocast_like = position_in(op.schema, autocast.argument);
}

void Table::alias(const char* schema_text, const char* call_text) {
  const Schema schema(schema_text);
  const Formula call = parse_formula(call_text, schema);
  const std::string name = text("opwheel::", call.name);
  const auto op = std::find_if(ops_.begin(), ops_.end(),
                               [&](const Operator& each) { return each.schema.name == name; });
  if (op == ops_.end() || op->schema.arguments.size() != call.operands.size()) {
    fail(schema.name, " calls ", call_text, ", which is not in the table");
  }

  Alias& added = aliases_.emplace_back(
      Alias{Operator{schema, nullptr}, &*op, call.operands, schema.position_of("out")});
  added.alias.is_random = is_random(call);
  added.alias.run = [&added](Values& arguments) { return run_alias(added, arguments); };
}

const Table& table() {
  static const Table* const whole = [] {
    auto* table = new Table;
    for (const auto add : {add_box_iou_ops,     add_build_ops,   add_deform_conv2d_ops,
                           add_fps_ops,         add_gather_ops,  add_generalized_spmm_ops,
                           add_graclus_ops,     add_grid_ops,    add_member_ops,
                           add_neighbors_ops,   add_nms_ops,     add_out_ops,
                           add_random_walk_ops, add_roi_ops,     add_scatter_ops,
                           add_segment_ops,     add_softmax_ops, add_spline_ops,
                           add_spmm_ops,        add_spspmm_ops,  add_structure_ops,
                           add_old_calls}) {
      add(*table);
    }
    return table;
  }();
  return *whole;
}

}  // namespace opwheel::ops

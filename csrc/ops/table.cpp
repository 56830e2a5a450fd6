#include "ops/table.h"

#include <algorithm>

#include "binding/scanner.h"
#include "ops/checks.h"
#include "ops/device.h"
#include "ops/table_lines.h"

namespace opwheel::ops {

// CMake lists them, with commas between.
extern const OpFile OPWHEEL_OP_FILES;

namespace {

// Gives the device of the tensors. A seed is only read as a number, so it may be anywhere.
Device check_tensors(const Operator& op, const Values& arguments) {
  const Tensor* first = nullptr;
  std::string first_name;
  const auto check = [&](std::string_view name, const Tensor& tensor, bool may_differ) {
    check_readable(name, tensor);
    if (!first) {
      first = &tensor;
      first_name = name;
    } else if (!may_differ) {
      check_same_device(name, tensor, first_name, *first);
    }
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view name = op.schema.arguments[i].name;
    if (const auto* tensor = std::get_if<Tensor>(&arguments[i])) {
      const int position = static_cast<int>(i);
      const bool is_on_host =
          position == op.read_on_host && tensor->is_defined() && tensor->device().is_cpu();
      check(name, *tensor, position == op.seed || is_on_host);
    } else if (const auto* list = std::get_if<Tensors>(&arguments[i])) {
      for (size_t item = 0; item < list->size(); ++item) {
        check(text(name, "[", item, "]"), (*list)[item], false);
      }
    }
  }
  return first ? first->device() : Device{};
}

int position_in(const Schema& schema, std::string_view argument) {
  const int position = schema.position_of(argument);
  if (position < 0) fail(schema.name, " has no argument ", argument);
  return position;
}

std::vector<std::string_view> names_in(const char* list) {
  std::vector<std::string_view> names;
  Scanner scanner(list);
  do names.push_back(scanner.word());
  while (scanner.accept(","));
  return names;
}

std::vector<int> positions_in(const Schema& schema, const char* list) {
  std::vector<int> positions;
  for (const std::string_view name : names_in(list)) positions.push_back(position_in(schema, name));
  return positions;
}

// Until every file has added its ops, an alias holds the whole call as its one argument.
void find_op_of(Alias& alias, const Table& table) {
  const Formula whole = alias.arguments.front();
  const bool takes_one = whole.kind == Formula::Kind::Item;
  const Formula& call = takes_one ? whole.operands.front() : whole;
  if (takes_one) alias.result = static_cast<int>(whole.value);
  alias.op = &table.op_named(text("opwheel::", call.name));
  alias.arguments = call.operands;
  if (alias.op->schema.arguments.size() != call.operands.size()) {
    fail(alias.alias.schema.name, " must pass each argument of ", alias.op->schema.text);
  }
}

}  // namespace

void TableLines::add_op(const char* schema, Values (*function)(Values&),
                        std::initializer_list<GradientText> gradients, AutocastLike autocast) {
  Operator& op = table_->ops.emplace_back(Operator{Schema(schema), nullptr});
  op.bare_kernels = kernels_ + kernel_count_;
  op.run = [&op, function](Values& arguments) {
    return naming_errors(op.schema.name, [&] {
      const DeviceScope scope(check_tensors(op, arguments));
      return function(arguments);
    });
  };
  for (const GradientText& gradient : gradients) {
    op.gradients.push_back(
        {positions_in(op.schema, gradient.arguments), parse_formula(gradient.formula, op.schema)});
  }
  if (autocast.argument) op.autocast_like = position_in(op.schema, autocast.argument);
}

void TableLines::describe_last_op(const char* results, const char* summary) {
  Operator& op = table_->ops.back();
  const std::vector<std::string_view> names = names_in(results);
  if (names.size() != op.schema.results.size()) {
    fail("'", results, "' must name each result of ", op.schema.text);
  }
  for (size_t i = 0; i < names.size(); ++i) op.schema.results[i].name = names[i];
  op.summary = summary;
}

void TableLines::add_tangent_to_last_op(const char* arguments, const char* formula) {
  Operator& op = table_->ops.back();
  const std::vector<int> positions = positions_in(op.schema, arguments);
  op.tangents.push_back({positions, formula ? parse_formula(formula, op.schema)
                                            : call_on_tangents(op.schema, positions)});
}

void TableLines::set_seed_of_last_op(const char* seed) {
  Operator& op = table_->ops.back();
  op.seed = position_in(op.schema, seed);
}

void TableLines::set_host_argument_of_last_op(const char* argument) {
  Operator& op = table_->ops.back();
  op.read_on_host = position_in(op.schema, argument);
}

void TableLines::add_alias(const char* schema_text, const char* call_text) {
  const Schema schema(schema_text);
  const Formula call = parse_formula(call_text, schema);
  // An `out` that is not optional is only read, as a backward op's is.
  const int out = schema.position_of("out");
  const bool receives = out >= 0 && schema.arguments[out].optional;
  Alias& added = table_->aliases.emplace_back(
      Alias{Operator{schema, nullptr}, nullptr, {call}, receives ? out : -1});
  for (const Argument& argument : schema.arguments) {
    if (!argument.is_written || argument.optional) continue;
    added.receivers.push_back(schema.position_of(argument.name));
  }
  added.alias.bare_kernels = kernels_ + kernel_count_;
  added.alias.is_random = is_random(call);
  added.alias.run = [&added](Values& arguments) { return run_alias(added, arguments); };
}

const Operator& Table::op_named(std::string_view name) const {
  const auto found = std::find_if(ops.begin(), ops.end(),
                                  [=](const Operator& each) { return each.schema.name == name; });
  if (found == ops.end()) fail(name, " is not in the table");
  return *found;
}

const Table& table() {
  static const Table* const whole = [] {
    auto* table = new Table;
    for (const OpFile add : {OPWHEEL_OP_FILES}) add(*table);
    for (Alias& alias : table->aliases) find_op_of(alias, *table);
    return table;
  }();
  return *whole;
}

}  // namespace opwheel::ops

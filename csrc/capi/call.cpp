// The C functions that list and call ops. They know no op: all comes from the table.
#include <unordered_map>

#include "binding/binding.h"
#include "capi/handles.h"
#include "capi/status.h"
#include "ops/table.h"

namespace opwheel::capi {
namespace {

using ops::fail;

struct Callee {
  const Operator* named;  // an op or an alias
  const Operator* op;     // the op that does the work
};

const Callee& find_callee(std::string_view name) {
  // Never destroyed, since a host's threads may go on calling while the process exits.
  static const auto* const by_name = [] {
    auto* callees = new std::unordered_map<std::string_view, Callee>;
    for (const Operator& op : ops::table().ops()) {
      const std::string_view full = op.schema.name;
      (*callees)[full] = (*callees)[full.substr(full.rfind(':') + 1)] = {&op, &op};
    }
    for (const ops::Alias& each : ops::table().aliases()) {
      (*callees)[each.alias.schema.name] = {&each.alias, each.op};
    }
    return callees;
  }();
  const auto found = by_name->find(name);
  if (found == by_name->end()) fail("op is '", name, "', but opwheel has no op of that name");
  return found->second;
}

Value default_of(const Argument& argument) {
  if (!argument.default_value) fail(argument.name, " is missing, and has no default");
  return std::visit([](auto constant) { return Value(constant); }, *argument.default_value);
}

[[noreturn]] void fail_type(const Argument& argument, std::string_view given) {
  // In Type's order.
  constexpr const char* kTypes[] = {"a tensor", "an int", "a float", "a bool", "a list of ints"};
  fail(argument.name, " must be ", kTypes[static_cast<int>(argument.type)],
       argument.optional ? " or None" : "", ", but is ", given);
}

Value take(const opwheel_value& given, const Argument& argument) {
  const Type type = argument.type;
  const auto none = [&](std::string_view spelling) {
    if (!argument.optional) fail_type(argument, spelling);
    return Value();
  };
  switch (given.kind) {
    case OPWHEEL_KIND_DEFAULT: return default_of(argument);
    case OPWHEEL_KIND_NONE: return none("None");
    case OPWHEEL_KIND_TENSOR: {
      if (!given.as.tensor) return none("a null handle");
      if (type != Type::Tensor) fail_type(argument, "a tensor");
      Tensor tensor = borrow(given.as.tensor);
      return tensor.is_defined() ? std::move(tensor) : none("an undefined tensor");
    }
    case OPWHEEL_KIND_INT:
      if (type == Type::Int) return given.as.integer;
      if (type == Type::Float) return static_cast<double>(given.as.integer);
      fail_type(argument, ops::text("the int ", given.as.integer));
    case OPWHEEL_KIND_FLOAT:
      if (type == Type::Float) return given.as.real;
      fail_type(argument, ops::text("the float ", given.as.real));
    case OPWHEEL_KIND_BOOL:
      if (type == Type::Bool) return given.as.integer != 0;
      fail_type(argument, given.as.integer ? "true" : "false");
    case OPWHEEL_KIND_SEED:
      if (argument.name == "seed") return binding::new_seed();
      fail_type(argument, "a request for a seed");
    default: fail(argument.name, " has the kind ", given.kind, ", which is not an opwheel_kind");
  }
}

Values take_all(const Schema& schema, const opwheel_value* given, int64_t count) {
  const int64_t declared = schema.arguments.size();
  if (count < 0 || count > declared) fail("got ", count, " arguments, but is ", schema.text);
  if (count > 0) not_null("arguments", given);
  Values values;
  values.reserve(declared);
  for (int64_t i = 0; i < declared; ++i) {
    const Argument& argument = schema.arguments[i];
    values.push_back(i < count ? take(given[i], argument) : default_of(argument));
  }
  return values;
}

opwheel_value give(Value& result) {
  opwheel_value given{OPWHEEL_KIND_NONE, {}};
  if (auto* tensor = std::get_if<Tensor>(&result)) {
    given.kind = OPWHEEL_KIND_TENSOR;
    given.as.tensor = hand_over(std::move(*tensor));
  } else if (const auto* integer = std::get_if<int64_t>(&result)) {
    given = {OPWHEEL_KIND_INT, {*integer}};
  }
  return given;
}

}  // namespace
}  // namespace opwheel::capi

using namespace opwheel;
using namespace opwheel::capi;

const char* opwheel_schema(int32_t index) {
  const char* schema = nullptr;
  reporting_errors([&] {
    const ops::Table& table = ops::table();
    const size_t position = static_cast<uint32_t>(index), op_count = table.ops().size();
    if (position < op_count) {
      schema = table.ops()[position].schema.text;
    } else if (position - op_count < table.aliases().size()) {
      schema = table.aliases()[position - op_count].alias.schema.text;
    }
  });
  return schema;
}

opwheel_status opwheel_call(const char* op, const opwheel_value* arguments, int32_t argument_count,
                            opwheel_value* results, int32_t capacity, int32_t* result_count) {
  return using_torch([&] {
    const Callee callee =
        ops::naming_errors("opwheel_call", [&] { return find_callee(not_null("op", op)); });
    const Schema& schema = callee.named->schema;
    const int32_t count = schema.results.size();
    Values values = ops::naming_errors(schema.name, [&] {
      not_null("results", results);
      if (capacity < count) fail("gives ", count, " results, but capacity is ", capacity);
      return take_all(schema, arguments, argument_count);
    });
    const bool is_alias = callee.named != callee.op;
    values = is_alias ? callee.named->run(values) : binding::call(*callee.op, values);
    for (int32_t i = 0; i < count; ++i) results[i] = give(values[i]);
    if (result_count) *result_count = count;
  });
}

// The C functions that list and call ops. They know no op: all comes from the table.
#include <unordered_map>

#include "binding/binding.h"
#include "capi/status.h"
#include "capi/values.h"
#include "ops/table.h"

namespace opwheel::capi {
namespace {

struct Callee {
  const Operator* named;  // an op or an alias
  bool is_alias;
  std::vector<std::string> argument_names;
};

// Null if there is none.
const Callee* find_callee(const char* name) {
  // Never destroyed, since a host's threads may go on calling while the process exits.
  static const auto* const by_name = [] {
    auto* callees = new std::unordered_map<std::string_view, Callee>;
    const auto add = [&](std::string_view key, const Operator& named, bool is_alias) {
      Callee& callee = (*callees)[key] = {&named, is_alias, {}};
      for (const Argument& each : named.schema.arguments) {
        callee.argument_names.emplace_back(each.name);
      }
    };
    for (const Operator& op : ops::table().ops) {
      add(op.schema.name, op, false);
      add(op.schema.name.substr(op.schema.name.rfind(':') + 1), op, false);
    }
    for (const ops::Alias& each : ops::table().aliases) {
      add(each.alias.schema.name, each.alias, true);
    }
    return callees;
  }();
  const auto found = by_name->find(not_null("op", name));
  return found == by_name->end() ? nullptr : &found->second;
}

Values take_all(const Operator& op, const opwheel_value* given, int64_t count) {
  const int64_t declared = op.schema.arguments.size();
  if (count < 0 || count > declared) fail("got ", count, " arguments, but is ", op.schema.text);
  if (count > 0) not_null("arguments", given);
  Values values;
  values.reserve(declared);
  for (int64_t i = 0; i < declared; ++i) {
    const opwheel_value value = i < count ? given[i] : opwheel_value{OPWHEEL_KIND_DEFAULT, {}};
    values.push_back(value.kind == OPWHEEL_KIND_SEED && i == op.seed
                         ? binding::new_seed()
                         : take_argument(value, op.schema.arguments[i]));
  }
  return values;
}

}  // namespace
}  // namespace opwheel::capi

using namespace opwheel;
using namespace opwheel::capi;

const char* opwheel_schema(int32_t index) {
  const char* schema = nullptr;
  reporting_errors([&] {
    const ops::Table& table = ops::table();
    const size_t position = static_cast<uint32_t>(index), op_count = table.ops.size();
    if (position < op_count) {
      schema = table.ops[position].schema.text;
    } else if (position - op_count < table.aliases.size()) {
      schema = table.aliases[position - op_count].alias.schema.text;
    }
  });
  return schema;
}

int32_t opwheel_result_count(const char* op) {
  int32_t count = -1;
  reporting_errors([&] {
    if (const Callee* callee = find_callee(op)) count = callee->named->schema.results.size();
  });
  return count;
}

const char* opwheel_argument_name(const char* op, int32_t index) {
  const char* name = nullptr;
  reporting_errors([&] {
    const Callee* callee = find_callee(op);
    if (callee && static_cast<uint32_t>(index) < callee->argument_names.size()) {
      name = callee->argument_names[index].c_str();
    }
  });
  return name;
}

opwheel_status opwheel_call(const char* op, const opwheel_value* arguments, int32_t argument_count,
                            opwheel_value* results, int32_t capacity, int32_t* result_count) {
  return using_torch([&] {
    const Callee& callee = *naming_errors("opwheel_call", [&] {
      if (const Callee* found = find_callee(op)) return found;
      fail("op is '", op, "', but opwheel has no op of that name");
    });
    const Operator& named = *callee.named;
    const int32_t count = named.schema.results.size();
    Values values = naming_errors(named.schema.name, [&] {
      not_null("results", results);
      if (capacity < count) fail("gives ", count, " results, but capacity is ", capacity);
      return take_all(named, arguments, argument_count);
    });
    values = callee.is_alias ? named.run(values) : binding::call(named, values);
    naming_errors(named.schema.name, [&] { give_results(values, results); });
    if (result_count) *result_count = count;
  });
}

#include "capi/describe.h"

#include <cmath>

#include "binding/text.h"
#include "ops/table.h"

namespace opwheel::capi {
namespace {

template <class Items, class Describe>
std::string list_of(const Items& items, const Describe& describe) {
  std::string list;
  for (const auto& item : items) list += text(list.empty() ? "" : ",", describe(item));
  return text("[", list, "]");
}

// The table holds no control character.
std::string quoted(std::string_view words) {
  std::string json = "\"";
  for (const char character : words) {
    if (character == '"' || character == '\\') json += '\\';
    json += character;
  }
  return json + '"';
}

const char* boolean(bool flag) { return flag ? "true" : "false"; }

struct DescribeConstant {
  std::string operator()(std::monostate) const { return "null"; }
  std::string operator()(int64_t number) const { return text(number); }
  // Without a decimal point, which would follow the host's locale.
  std::string operator()(double number) const {
    int exponent = 0;
    double scale = 1;
    for (; std::round(number * scale) / scale != number; scale *= 10) --exponent;
    return text(std::llround(number * scale), "e", exponent);
  }
  std::string operator()(bool flag) const { return boolean(flag); }
  std::string operator()(std::string_view words) const { return quoted(words); }
  std::string operator()(const Shape& ints) const { return text(ints); }
};

std::string describe_argument(const Argument& argument) {
  const auto& constant = argument.default_value;
  return text("{\"name\":", quoted(argument.name),
              ",\"type\":", quoted(name_of_type(argument.type)),
              ",\"optional\":", boolean(argument.optional),
              constant ? ",\"default\":" + std::visit(DescribeConstant{}, *constant) : "", "}");
}

// Without the braces.
std::string describe_signature(const Operator& op) {
  const Schema& schema = op.schema;
  return text("\"name\":", quoted(schema.name), ",\"schema\":", quoted(schema.text),
              ",\"arguments\":", list_of(schema.arguments, describe_argument),
              ",\"results\":", list_of(schema.results, describe_argument),
              ",\"summary\":", quoted(op.summary), ",\"seed\":", op.seed);
}

std::string describe_formula(const Formula& formula) {
  // In the order of Formula::Kind.
  constexpr const char* kKinds[] = {"none", "bool",     "int",        "slot",
                                    "size", "last_dim", "needs_grad", "choice",
                                    "call", "item",     "new_seed",   "unsupported"};
  return text("{\"kind\":", quoted(kKinds[static_cast<int>(formula.kind)]),
              ",\"value\":", formula.value,
              ",\"operands\":", list_of(formula.operands, describe_formula),
              ",\"namespace\":", quoted(formula.name_space), ",\"name\":", quoted(formula.name),
              ",\"overload\":", quoted(formula.overload), "}");
}

std::string describe_derivative(const Derivative& each) {
  return text("{\"arguments\":", list_of(each.arguments, [](int position) { return position; }),
              ",\"formula\":", describe_formula(each.formula), "}");
}

std::string describe_op(const Operator& op) {
  std::vector<size_t> without_derivative;
  for (size_t result = 0; result < op.schema.results.size(); ++result) {
    if (!has_derivative(op, result)) without_derivative.push_back(result);
  }
  return text("{", describe_signature(op),
              ",\"gradients\":", list_of(op.gradients, describe_derivative),
              ",\"tangents\":", list_of(op.tangents, describe_derivative),
              ",\"without_derivative\":", list_of(without_derivative, [](size_t i) { return i; }),
              ",\"autocast_like\":", op.autocast_like, "}");
}

std::string describe_alias(const ops::Alias& each) {
  return text("{", describe_signature(each.alias), ",\"op\":", quoted(each.op->schema.name),
              ",\"forwarded\":", list_of(each.arguments, describe_formula), ",\"out\":", each.out,
              ",\"receivers\":", list_of(each.receivers, [](int position) { return position; }),
              ",\"result\":", each.result, ",\"is_random\":", boolean(each.alias.is_random), "}");
}

}  // namespace

std::string describe_table() {
  return text("{\"ops\":", list_of(ops::table().ops, describe_op),
              ",\"aliases\":", list_of(ops::table().aliases, describe_alias), "}");
}

}  // namespace opwheel::capi

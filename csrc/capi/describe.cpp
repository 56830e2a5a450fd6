#include "capi/describe.h"

#include "ops/table.h"
#include "ops/text.h"

namespace opwheel::capi {
namespace {

using ops::text;

template <class Items, class Describe>
std::string list_of(const Items& items, const Describe& describe) {
  std::string list;
  for (const auto& item : items) list += text(list.empty() ? "" : ",", describe(item));
  return text("[", list, "]");
}

// Names and schemas hold nothing that needs escaping.
std::string quoted(std::string_view word) { return text("\"", word, "\""); }

std::string describe_formula(const Formula& formula) {
  // In the order of Formula::Kind.
  constexpr const char* kKinds[] = {"none", "bool",     "int",        "slot",
                                    "size", "last_dim", "needs_grad", "choice",
                                    "call", "new_seed", "unsupported"};
  return text("{\"kind\":", quoted(kKinds[static_cast<int>(formula.kind)]),
              ",\"value\":", formula.value,
              ",\"operands\":", list_of(formula.operands, describe_formula),
              ",\"namespace\":", quoted(formula.name_space), ",\"name\":", quoted(formula.name),
              ",\"overload\":", quoted(formula.overload), "}");
}

std::string describe_gradient(const Gradient& gradient) {
  return text("{\"arguments\":", list_of(gradient.arguments, [](int position) { return position; }),
              ",\"formula\":", describe_formula(gradient.formula), "}");
}

std::string describe_op(const Operator& op) {
  return text("{\"name\":", quoted(op.schema.name),
              ",\"gradients\":", list_of(op.gradients, describe_gradient),
              ",\"autocast_like\":", op.autocast_like, "}");
}

std::string describe_alias(const ops::Alias& each) {
  return text("{\"name\":", quoted(each.alias.schema.name),
              ",\"schema\":", quoted(each.alias.schema.text),
              ",\"op\":", quoted(each.op->schema.name),
              ",\"arguments\":", list_of(each.arguments, describe_formula), ",\"out\":", each.out,
              ",\"is_random\":", each.alias.is_random ? "true" : "false", "}");
}

}  // namespace

std::string describe_table() {
  return text("{\"ops\":", list_of(ops::table().ops(), describe_op),
              ",\"aliases\":", list_of(ops::table().aliases(), describe_alias), "}");
}

}  // namespace opwheel::capi

#include "binding/formula.h"

#include <algorithm>
#include <charconv>

#include "binding/scanner.h"

namespace opwheel {
namespace {

using Kind = Formula::Kind;

int64_t tangent_slot(const Schema& schema, int64_t argument) {
  return schema.arguments.size() + schema.results.size() + argument;
}

class Parser {
 public:
  Parser(const char* text, const Schema& schema) : scanner_(text), schema_(schema) {}

  Formula whole() {
    Formula formula = expression();
    scanner_.expect_end();
    return formula;
  }

 private:
  std::string_view word() { return scanner_.word(" ,().]"); }

  Formula expression() {
    Formula first = term();
    if (!scanner_.accept("if ")) return first;
    const int64_t condition = slot(word());
    const std::string_view compared = scanner_.accept("== '") ? scanner_.up_to('\'') : "";
    scanner_.expect("else ");
    return {Kind::Choice, condition, {std::move(first), expression()}, "", compared};
  }

  Formula term() {
    const std::string_view name = word();
    int64_t number = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc{}) {
      return {Kind::Int, number};
    }
    if (name == "None") return {Kind::None};
    if (name == "True" || name == "False") return {Kind::Bool, name == "True"};
    if (name == "unsupported") return {Kind::Unsupported};
    if (name == "new_seed") return {Kind::NewSeed};
    if (name == "aten" || name == "python") {
      scanner_.expect(".");
      const std::string_view op = word();
      const std::string_view overload = scanner_.accept(".") ? word() : "";
      scanner_.expect("(");
      return call(name == "aten" ? name : kCompositeNamespace, op, overload);
    }
    if (scanner_.accept("(")) return call("opwheel", name, "");
    if (scanner_.accept(".tangent")) return {Kind::Slot, tangent_slot(schema_, slot(name))};
    if (scanner_.accept(".size(")) return {Kind::Size, slot(name), operands()};
    if (scanner_.accept(".needs_grad")) return {Kind::NeedsGrad, slot(name)};
    return {scanner_.accept(".last_dim") ? Kind::LastDim : Kind::Slot, slot(name)};
  }

  Formula call(std::string_view name_space, std::string_view name, std::string_view overload) {
    Formula whole{Kind::Call, 0, operands(), name_space, name, overload};
    if (!scanner_.accept("[")) return whole;
    const int64_t place = term().value;
    scanner_.expect("]");
    return {Kind::Item, place, {std::move(whole)}};
  }

  std::vector<Formula> operands() {
    std::vector<Formula> found;
    scanner_.list([&] { found.push_back(expression()); });
    return found;
  }

  int64_t slot(std::string_view name) const {
    const int64_t arguments = schema_.arguments.size(), results = schema_.results.size();
    if (name == "grad") return arguments + results;
    for (int64_t i = 0; i < results; ++i) {
      if (name == "result" + std::to_string(i)) return arguments + i;
      if (name == "grad" + std::to_string(i)) return arguments + results + i;
    }
    const int position = schema_.position_of(name);
    if (position < 0) scanner_.fail("unknown name");
    return position;
  }

  Scanner scanner_;
  const Schema& schema_;
};

}  // namespace

Formula parse_formula(const char* text, const Schema& schema) {
  return Parser(text, schema).whole();
}

Formula call_on_tangents(const Schema& schema, const std::vector<int>& arguments) {
  Formula call{
      Kind::Call, 0, {}, schema.name_space(), schema.name.substr(schema.name.rfind(':') + 1)};
  for (int64_t i = 0; i < static_cast<int64_t>(schema.arguments.size()); ++i) {
    call.operands.push_back({Kind::Slot, i});
  }
  for (const int i : arguments) call.operands[i].value = tangent_slot(schema, i);
  return call;
}

void mark_used_slots(const Formula& formula, std::vector<bool>& used) {
  if (formula.kind == Kind::Slot) used[formula.value] = true;
  for (const Formula& operand : formula.operands) mark_used_slots(operand, used);
}

bool is_random(const Formula& formula) {
  return formula.kind == Kind::NewSeed ||
         std::any_of(formula.operands.begin(), formula.operands.end(), is_random);
}

}  // namespace opwheel

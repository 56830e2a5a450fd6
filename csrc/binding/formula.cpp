#include "binding/formula.h"

#include <algorithm>
#include <charconv>

#include "binding/scanner.h"

namespace opwheel {
namespace {

using Kind = Formula::Kind;

class Parser {
 public:
  Parser(const char* text, const Schema& schema) : scanner_(text), schema_(schema) {}

  Formula whole() {
    Formula formula = expression();
    scanner_.expect_end();
    return formula;
  }

 private:
  std::string_view word() { return scanner_.word(" ,()."); }

  Formula expression() {
    Formula first = term();
    if (!scanner_.accept("if ")) return first;
    const int64_t condition = slot(word());
    scanner_.expect("else ");
    return {Kind::Choice, condition, {std::move(first), expression()}};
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
    if (name == "aten") {
      scanner_.expect(".");
      const std::string_view op = word();
      const std::string_view overload = scanner_.accept(".") ? word() : "";
      scanner_.expect("(");
      return {Kind::Call, 0, operands(), name, op, overload};
    }
    if (scanner_.accept("(")) return {Kind::Call, 0, operands(), "opwheel", name};
    if (scanner_.accept(".size(")) return {Kind::Size, slot(name), operands()};
    if (scanner_.accept(".needs_grad")) return {Kind::NeedsGrad, slot(name)};
    return {scanner_.accept(".last_dim") ? Kind::LastDim : Kind::Slot, slot(name)};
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

void mark_used_slots(const Formula& formula, std::vector<bool>& used) {
  if (formula.kind == Kind::Slot) used[formula.value] = true;
  for (const Formula& operand : formula.operands) mark_used_slots(operand, used);
}

bool is_random(const Formula& formula) {
  return formula.kind == Kind::NewSeed ||
         std::any_of(formula.operands.begin(), formula.operands.end(), is_random);
}

}  // namespace opwheel

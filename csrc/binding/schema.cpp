#include "binding/schema.h"

#include <algorithm>

#include "binding/scanner.h"

namespace opwheel {
namespace {

// In Type's order.
constexpr std::string_view kTypeNames[] = {"Tensor", "int",   "float",   "bool",
                                           "str",    "int[]", "Tensor[]"};

Type read_type(Scanner& scanner) {
  const std::string_view word = scanner.word();
  if (word == "SymInt") return Type::Int;
  if (word == "SymInt[]") return Type::IntList;
  const auto* found = std::find(std::begin(kTypeNames), std::end(kTypeNames), word);
  if (found == std::end(kTypeNames)) scanner.fail("unknown type");
  return static_cast<Type>(found - kTypeNames);
}

// All that comes before a name, as in `Tensor(a!)?`.
Argument read_unnamed(Scanner& scanner) {
  const Type type = read_type(scanner);
  const bool is_written = scanner.accept("(");
  if (is_written) scanner.up_to(')');
  return {"", type, scanner.accept("?"), is_written};
}

// By hand, since strtod follows the host's locale, and not every library's from_chars reads floats.
Constant read_constant(Scanner& scanner, Type type) {
  if (scanner.accept("None")) return {};
  if (scanner.accept("True")) return true;
  if (scanner.accept("False")) return false;
  if (scanner.accept("\"")) return scanner.up_to('"');
  if (scanner.accept("[")) {
    std::vector<int64_t> items;
    scanner.list([&] { items.push_back(std::get<int64_t>(read_constant(scanner, Type::Int))); },
                 "]");
    return items;
  }
  const int64_t sign = scanner.accept("-") ? -1 : 1;
  int64_t digits = 0, divisor = 0;
  for (const char character : scanner.word(" ,)]")) {
    if (character == '.' && type == Type::Float) {
      divisor = 1;
      continue;
    }
    if (character < '0' || character > '9') scanner.fail("expected a plain decimal number");
    digits = digits * 10 + (character - '0');
    divisor *= 10;
  }
  if (type == Type::Int) return sign * digits;
  return static_cast<double>(sign * digits) / static_cast<double>(divisor ? divisor : 1);
}

}  // namespace

std::string_view name_of_type(Type type) { return kTypeNames[static_cast<int>(type)]; }

Schema::Schema(const char* text) : text(text) {
  Scanner scanner(text);
  name = scanner.word();
  scanner.expect("(");
  scanner.list([&] {
    Argument& argument = arguments.emplace_back(read_unnamed(scanner));
    argument.name = scanner.word();
    if (scanner.accept("=")) argument.default_value = read_constant(scanner, argument.type);
  });
  scanner.expect("->");
  const auto read_result = [&] { results.push_back(read_unnamed(scanner)); };
  scanner.accept("(") ? scanner.list(read_result) : read_result();
  scanner.expect_end();
}

int Schema::position_of(std::string_view argument) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].name == argument) return static_cast<int>(i);
  }
  return -1;
}

}  // namespace opwheel

#include "binding/schema.h"

#include "binding/scanner.h"

namespace opwheel {
namespace {

Type read_type(Scanner& scanner) {
  const std::string_view word = scanner.word();
  scanner.accept("(a!)");
  if (word == "Tensor") return Type::Tensor;
  if (word == "int" || word == "SymInt") return Type::Int;
  if (word == "float") return Type::Float;
  if (word == "bool") return Type::Bool;
  scanner.fail("unknown type");
}

}  // namespace

Schema::Schema(const char* text) : text(text) {
  Scanner scanner(text);
  name = scanner.word();
  scanner.expect("(");
  scanner.list([&] {
    const Type type = read_type(scanner);
    const bool optional = scanner.accept("?");
    arguments.push_back({scanner.word(), type, optional});
    // torch fills in defaults before it calls us.
    if (scanner.accept("=")) scanner.word();
  });
  scanner.expect("->");
  const auto read_result = [&] {
    results.push_back({"", read_type(scanner), scanner.accept("?")});
  };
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

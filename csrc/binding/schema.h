// The part of torch's schema language that our ops use. The stable ABI cannot look a schema up.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

namespace opwheel {

enum class Type { Tensor, Int, Float, Bool, String, IntList, TensorList };

// As a schema spells it.
std::string_view name_of_type(Type type);

// std::monostate is None.
using Constant =
    std::variant<std::monostate, int64_t, double, bool, std::string_view, std::vector<int64_t>>;

struct Argument {
  std::string_view name;
  Type type;
  bool optional;
  bool is_written = false;
  std::optional<Constant> default_value{};
};

// Views into `text`, which must be a literal.
struct Schema {
  explicit Schema(const char* text);

  const char* text;
  std::string_view name;  // "namespace::op", or "namespace::op.overload"
  std::vector<Argument> arguments;
  std::vector<Argument> results;  // the text names none; the table names those of a public op

  std::string_view name_space() const { return name.substr(0, name.find(':')); }
  std::string_view name_without_overload() const { return name.substr(0, name.find('.')); }
  std::string_view overload() const {
    return name.find('.') == name.npos ? "" : name.substr(name.find('.') + 1);
  }
  // The argument's position, or -1.
  int position_of(std::string_view argument) const;
};

}  // namespace opwheel

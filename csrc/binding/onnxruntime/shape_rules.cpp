#include "binding/onnxruntime/shape_rules.h"

#include <algorithm>
#include <charconv>

#include "binding/scanner.h"

namespace opwheel::onnxruntime {
namespace {

constexpr std::string_view kPunctuation = " ,[].*+-";

int64_t number_of(std::string_view word, const Scanner& scanner) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc{} || end != word.data() + word.size()) {
    scanner.fail("expected a number or an argument");
  }
  return number;
}

SizeRule parse_size(Scanner& scanner, const Schema& schema) {
  const auto next_number = [&] { return number_of(scanner.word(kPunctuation), scanner); };
  SizeRule size;
  do {
    const std::string_view word = scanner.word(kPunctuation);
    const int argument = schema.position_of(word);
    const int64_t number = argument < 0          ? number_of(word, scanner)
                           : scanner.accept(".") ? next_number()
                                                 : 0;
    size.factors.push_back({argument, number});
  } while (scanner.accept("*"));
  size.added = scanner.accept("+") ? next_number() : scanner.accept("-") ? -next_number() : 0;
  return size;
}

// Negative if the arguments lack it.
int64_t value_of(SizeRule::Factor factor, const Values& arguments) {
  if (factor.argument < 0) return factor.number;
  const Value& argument = arguments[factor.argument];
  if (const auto* number = std::get_if<int64_t>(&argument)) return *number;
  const auto* tensor = std::get_if<Tensor>(&argument);
  return tensor && factor.number < tensor->dim() ? tensor->size(factor.number) : -1;
}

}  // namespace

std::vector<ShapeRule> parse_shape_rules(std::string_view text, const Schema& schema) {
  std::vector<ShapeRule> rules;
  Scanner scanner(text);
  do {
    ShapeRule& rule = rules.emplace_back();
    if (scanner.accept("?")) continue;
    scanner.expect("[");
    rule.emplace();
    scanner.list([&] { rule->push_back(parse_size(scanner, schema)); }, "]");
  } while (scanner.accept(","));
  scanner.expect_end();
  return rules;
}

std::optional<Shape> shape_by(const ShapeRule& rule, const Values& arguments) {
  if (!rule) return std::nullopt;
  Shape shape;
  for (const SizeRule& each : *rule) {
    int64_t size = 1;
    for (const SizeRule::Factor factor : each.factors) {
      const int64_t value = value_of(factor, arguments);
      if (value < 0 || __builtin_mul_overflow(size, value, &size)) return std::nullopt;
    }
    if (__builtin_add_overflow(size, each.added, &size)) return std::nullopt;
    shape.push_back(std::max<int64_t>(size, 0));
  }
  return shape;
}

}  // namespace opwheel::onnxruntime

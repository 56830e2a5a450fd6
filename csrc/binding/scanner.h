// Reads tokens for the schema and formula parsers.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace opwheel {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : whole_(text), rest_(text) {}

  bool accept(std::string_view token) {
    skip_spaces();
    if (rest_.substr(0, token.size()) != token) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail("expected '" + std::string(token) + "'");
  }

  void expect_end() const {
    if (!rest_.empty()) fail("expected the end");
  }

  // A name or a number: all up to the next punctuation.
  std::string_view word(std::string_view punctuation = " ,()?=") {
    skip_spaces();
    const std::string_view found = rest_.substr(0, rest_.find_first_of(punctuation));
    if (found.empty()) fail("expected a word");
    rest_.remove_prefix(found.size());
    return found;
  }

  // All before `end`, which is dropped.
  std::string_view up_to(char end) {
    const std::string_view found = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(found.size());
    expect({&end, 1});
    return found;
  }

  // Calls `read_item` for each item of a comma-separated list, up to and including its `end`.
  template <class ReadItem>
  void list(const ReadItem& read_item, std::string_view end = ")") {
    if (accept(end)) return;
    do read_item();
    while (accept(","));
    expect(end);
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw std::runtime_error(problem + " before '" + std::string(rest_) + "' in " +
                             std::string(whole_));
  }

 private:
  void skip_spaces() {
    while (!rest_.empty() && rest_.front() == ' ') rest_.remove_prefix(1);
  }

  std::string_view whole_, rest_;
};

}  // namespace opwheel

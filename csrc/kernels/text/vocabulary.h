// Tokens and their indices.
#pragma once

#include <optional>

#include "kernels/text/string_table.h"

namespace opwheel::kernels {

// In the methods, `position` is that of the argument within a list, for errors.
class Vocabulary {
 public:
  Vocabulary(const Strings& tokens, std::optional<int64_t> default_index)
      : default_index(default_index), tokens_("tokens", tokens) {}

  int64_t size() const { return tokens_.size(); }
  Strings tokens() const;
  bool contains(std::string_view token) const;
  int64_t index_of(std::string_view token, int64_t position = -1) const;
  std::string_view token_at(int64_t index, int64_t position = -1) const;
  void insert(std::string_view token, int64_t index);

  // Of a token that it lacks. Without one, that is an error.
  std::optional<int64_t> default_index;

 private:
  StringTable tokens_;
};

// The lines of a file as editors save it. An empty one is the token "\n", but not at the end. As in
// torchtext, only the first of equal lines counts.
Strings lines_of_vocabulary(std::string_view content);

}  // namespace opwheel::kernels

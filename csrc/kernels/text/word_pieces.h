// BERT's tokenizer, as torchtext has it. A stored model has learnt torchtext's ids, so this keeps
// even the points where that departs from BERT's own: docs/text.md lists them.
#pragma once

#include <optional>

#include "kernels/text/string_table.h"

namespace opwheel::kernels {

class WordPieces {
 public:
  WordPieces(const Strings& tokens, bool lower_case, std::optional<bool> strip_accents,
             const Strings& never_split);

  // `text` must be valid UTF-8.
  std::vector<int64_t> encode(std::string_view text) const;
  Strings tokenize(std::string_view text) const;

 private:
  class Words;

  // An unknown word gives StringTable::kAbsent where no token stands for it.
  std::vector<int64_t> split(std::string_view text) const;

  StringTable tokens_, never_split_;
  bool lowers_, strips_accents_;
  int32_t unknown_;
  size_t longest_token_ = 0;
};

}  // namespace opwheel::kernels

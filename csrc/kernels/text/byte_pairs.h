// The tokenizers of GPT-2 and CLIP, as torchtext has them.
#pragma once

#include <array>
#include <unordered_map>

#include "kernels/text/merges.h"

namespace opwheel::kernels {

class BytePairs {
 public:
  enum class Style { Gpt2, Clip };

  struct Entry {
    std::string_view string;
    int64_t number;
  };
  using Entries = std::vector<Entry>;

  // A merge is two symbols with `separator` between, and comes once. `bytes` has the symbol that
  // stands for each byte.
  BytePairs(Style style, const Entries& ids, Entries ranks, std::string_view separator,
            const Entries& bytes);

  // `text` must be valid UTF-8.
  std::vector<int64_t> encode(std::string_view text) const;
  Strings tokenize(std::string_view text) const;
  // The bytes of the tokens, which may begin or end within a character.
  std::vector<char> decode(const std::vector<int64_t>& ids) const;

 private:
  using SymbolsOfBytes = std::array<int32_t, 256>;

  void add_bytes(const Entries& bytes);
  void add_merges(Entries ranks, std::string_view separator);
  int32_t add_joined(std::string_view left, std::string_view right);
  std::vector<int32_t> split(std::string_view text) const;
  void add_word(std::string_view bytes, std::vector<int32_t>& word,
                std::vector<int32_t>& all) const;

  Style style_;
  StringTable symbols_;       // the tokens come first
  std::vector<int64_t> ids_;  // of those
  Merges merges_;
  SymbolsOfBytes of_byte_, of_last_byte_;
  // For decoding.
  std::unordered_map<int64_t, int32_t> symbol_of_id_;
  std::unordered_map<int32_t, char> byte_of_symbol_;
};

}  // namespace opwheel::kernels

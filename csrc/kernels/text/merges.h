// Byte pair encoding of one word: of the pairs of neighbouring symbols, that of the lowest rank is
// merged wherever it stands, from left to right, until none has a rank.
#pragma once

#include "kernels/text/string_table.h"

namespace opwheel::kernels {

class Merges {
 public:
  // Each ranks behind those before it. A pair comes once.
  void add(int32_t left, int32_t right, int32_t merged);

  // In time that is linear in the word.
  void apply(std::vector<int32_t>& word) const;

 private:
  using Rank = uint32_t;
  static constexpr Rank kNever = StringTable::kAbsent;
  static constexpr size_t kShortWord = 128;

  Rank rank_of(int32_t left, int32_t right) const;
  void apply_by_sweeps(std::vector<int32_t>& word) const;
  void apply_by_lists(std::vector<int32_t>& word) const;

  StringTable pairs_;  // of the bytes of both symbols
  std::vector<int32_t> merged_;
};

}  // namespace opwheel::kernels

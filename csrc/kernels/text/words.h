// The words that byte pair encoding works within, as torchtext's regular expressions find them in
// valid UTF-8. After the last comes an empty one.
#pragma once

#include <string_view>

namespace opwheel::kernels {

// An ending such as 'll; or letters, digits or other signs, with a space before them; or blanks.
class Gpt2Words {
 public:
  explicit Gpt2Words(std::string_view text) : text_(text) {}
  std::string_view next();

 private:
  std::string_view text_;
  // One that is left over from other blanks goes even before an ending.
  bool has_spare_space_ = false;
};

// A marker or an ending, in any case; or letters, one digit, or other signs. Blanks are dropped.
class ClipWords {
 public:
  static constexpr std::string_view kMarkers[] = {"<|startoftext|>", "<|endoftext|>"};

  explicit ClipWords(std::string_view text) : text_(text) {}
  std::string_view next();

 private:
  std::string_view text_;
};

}  // namespace opwheel::kernels

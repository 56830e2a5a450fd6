#include "kernels/text/words.h"

#include <algorithm>
#include <utility>

#include "kernels/text/unicode.h"

namespace opwheel::kernels {
namespace {

enum class Sort { Letter, Digit, Blank, Sign };

constexpr std::string_view kEndings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};

// CLIP's expression ignores case. By Unicode's folding, a long s is then an s, and the iota below a
// letter is a letter.
template <bool kIsClip>
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // Of the character at `at`. Steps over it.
  Sort step(size_t& at) const {
    const char32_t c = next_character(text_, at);
    const CharacterKind kind = unicode_.kind(c);
    if (kind == CharacterKind::Letter || (kIsClip && c == 0x345)) return Sort::Letter;
    if (kind == CharacterKind::Number) return Sort::Digit;
    const bool is_blank = c == ' ' || (c >= '\t' && c <= '\r' && !(kIsClip && c == '\v'));
    return is_blank ? Sort::Blank : Sort::Sign;
  }

  size_t end_of_run(size_t at, Sort sort) const {
    for (size_t next = at; at < text_.size() && step(next) == sort;) at = next;
    return at;
  }

  // The end of whichever of `choices` stands at `start`, or else `start`.
  template <size_t kCount>
  size_t end_of_any(size_t start, const std::string_view (&choices)[kCount]) const {
    if (text_[start] != choices[0][0]) return start;
    for (const std::string_view choice : choices) {
      size_t at = start, matched = 0;
      while (matched < choice.size() && at < text_.size() &&
             folded(next_character(text_, at)) == static_cast<char32_t>(choice[matched])) {
        ++matched;
      }
      if (matched == choice.size()) return at;
    }
    return start;
  }

 private:
  static char32_t folded(char32_t c) {
    if (!kIsClip) return c;
    return c == 0x17f ? U's' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  }

  const Unicode& unicode_ = Unicode::tables();
  std::string_view text_;
};

std::string_view take(std::string_view& text, size_t start, size_t end) {
  const std::string_view word = text.substr(start, end - start);
  text.remove_prefix(end);
  return word;
}

}  // namespace

std::string_view Gpt2Words::next() {
  if (text_.empty()) return {};
  const Scanner<false> scanner(text_);
  const size_t start = std::exchange(has_spare_space_, false);
  if (const size_t end = scanner.end_of_any(start, kEndings); end > start) {
    return take(text_, 0, end);
  }
  size_t at = text_[0] == ' ' && text_.size() > 1 ? 1 : 0;
  const Sort sort = scanner.step(at);
  size_t end = scanner.end_of_run(at, sort);
  // The last of several blanks is left for what follows.
  if (sort == Sort::Blank && end > 1 && end < text_.size()) has_spare_space_ = text_[--end] == ' ';
  return take(text_, 0, end);
}

std::string_view ClipWords::next() {
  const Scanner<true> scanner(text_);
  const size_t start = scanner.end_of_run(0, Sort::Blank);
  if (start == text_.size()) return {};
  size_t end = std::max(scanner.end_of_any(start, kMarkers), scanner.end_of_any(start, kEndings));
  if (end == start) {
    const Sort sort = scanner.step(end);
    if (sort != Sort::Digit) end = scanner.end_of_run(end, sort);
  }
  return take(text_, start, end);
}

}  // namespace opwheel::kernels

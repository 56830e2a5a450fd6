// UTF-8, and what the tokenizers know of a character. No locale and no system library has a say,
// so every build tokenizes alike.
//
// The headers of this folder hold no std::string: see Note [No torch in the interface].
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace opwheel::kernels {

// The general categories C, Zs, Mn, P, L and N.
enum class CharacterKind : uint8_t { Other, Control, Space, Mark, Punctuation, Letter, Number };

class Unicode {
 public:
  // Made at its first use, and never destroyed.
  static const Unicode& tables();

  CharacterKind kind(char32_t c) const { return static_cast<CharacterKind>(traits_[c] & kKind); }
  int combining_class(char32_t c) const { return traits_[c] & kCombines ? find_class(c) : 0; }
  // Of a character that has no decomposition.
  char32_t lower_case(char32_t c) const { return traits_[c] & kIsCapital ? find_lower(c) : c; }

  // Appends its full canonical decomposition.
  void decompose(char32_t c, std::vector<char32_t>& out) const {
    traits_[c] & kHasParts ? append_parts(c, out) : out.push_back(c);
  }

 private:
  static constexpr uint8_t kKind = 7, kCombines = 8, kIsCapital = 16, kHasParts = 32;

  Unicode();
  static int find_class(char32_t c);
  static char32_t find_lower(char32_t c);
  void append_parts(char32_t c, std::vector<char32_t>& out) const;

  std::vector<uint8_t> traits_;
};

// The offset of the first character that is no valid UTF-8, or npos.
size_t find_invalid_utf8(std::string_view text);
// Throws, naming it, and `position` in a list unless that is negative.
void check_utf8(std::string_view name, std::string_view text, int64_t position = -1);

// The character at `at` of valid UTF-8. Steps over it.
inline char32_t next_character(std::string_view text, size_t& at) {
  const uint8_t lead = text[at++];
  if (lead < 0x80) return lead;
  int rest = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
  char32_t c = lead & (0x3f >> rest);
  while (rest-- > 0) c = c << 6 | (text[at++] & 0x3f);
  return c;
}

// Writes up to 4 bytes, and gives their count.
inline int write_utf8(char32_t c, char* out) {
  const int rest = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
  for (int i = rest; i > 0; --i, c >>= 6) out[i] = static_cast<char>(0x80 | (c & 0x3f));
  out[0] = static_cast<char>(rest ? 0xff80 >> rest | c : c);
  return rest + 1;
}

}  // namespace opwheel::kernels

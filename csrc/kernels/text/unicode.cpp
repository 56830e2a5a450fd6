#include "kernels/text/unicode.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <string>

namespace opwheel::kernels {
namespace {

#include "kernels/text/unicode_tables.inc"

constexpr char32_t kCharacters = 0x110000, kCharacterBits = 0x1fffff;
constexpr char32_t kFirstSyllable = 0xac00, kVowels = 21, kEndings = 28;
constexpr char32_t kSyllables = 19 * kVowels * kEndings;

template <size_t kSize>
uint64_t entry_of(char32_t c, const uint64_t (&table)[kSize]) {
  return *std::lower_bound(table, table + kSize, uint64_t{c} << 42);
}

}  // namespace

const Unicode& Unicode::tables() {
  static const Unicode* const whole = new Unicode;
  return *whole;
}

Unicode::Unicode() : traits_(kCharacters) {
  for (size_t i = 0; i < std::size(kRuns); ++i) {
    const uint32_t run = kRuns[i],
                   end = i + 1 < std::size(kRuns) ? kRuns[i + 1] >> 11 : kCharacters;
    const uint8_t traits = (run & kKind) | (run >> 3 & 0xff ? kCombines : 0);
    std::fill(traits_.begin() + (run >> 11), traits_.begin() + end, traits);
  }
  for (const uint64_t entry : kLowerCases) traits_[entry >> 42] |= kIsCapital;
  for (const uint64_t entry : kDecompositions) traits_[entry >> 42] |= kHasParts;
  for (char32_t i = 0; i < kSyllables; ++i) traits_[kFirstSyllable + i] |= kHasParts;
}

int Unicode::find_class(char32_t c) {
  const uint32_t last_of_its_own = uint32_t{c} << 11 | 0x7ff;
  return std::upper_bound(std::begin(kRuns), std::end(kRuns), last_of_its_own)[-1] >> 3 & 0xff;
}

char32_t Unicode::find_lower(char32_t c) { return entry_of(c, kLowerCases) >> 21 & kCharacterBits; }

void Unicode::append_parts(char32_t c, std::vector<char32_t>& out) const {
  if (const char32_t syllable = c - kFirstSyllable; syllable < kSyllables) {
    out.push_back(0x1100 + syllable / kEndings / kVowels);
    out.push_back(0x1161 + syllable / kEndings % kVowels);
    if (syllable % kEndings) out.push_back(0x11a7 + syllable % kEndings);
    return;
  }
  const uint64_t entry = entry_of(c, kDecompositions);
  decompose(entry >> 21 & kCharacterBits, out);
  if (entry & kCharacterBits) decompose(entry & kCharacterBits, out);
}

size_t find_invalid_utf8(std::string_view text) {
  constexpr char32_t kShortest[] = {0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const size_t start = at;
    const uint8_t lead = text[at];
    if (lead < 0x80) {
      ++at;
      continue;
    }
    const size_t rest = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    if (lead < 0xc0 || lead > 0xf7 || rest >= text.size() - at) return start;
    for (size_t i = 1; i <= rest; ++i) {
      if ((text[at + i] & 0xc0) != 0x80) return start;
    }
    const char32_t c = next_character(text, at);
    if (c < kShortest[rest] || c >= kCharacters || (c >= 0xd800 && c <= 0xdfff)) return start;
  }
  return text.npos;
}

void check_utf8(std::string_view name, std::string_view text, int64_t position) {
  const size_t at = find_invalid_utf8(text);
  if (at == text.npos) return;
  std::string message(name);
  if (position >= 0) message += "[" + std::to_string(position) + "]";
  const uint8_t byte = text[at];
  constexpr const char* kDigits = "0123456789abcdef";
  throw std::runtime_error(message + " must be UTF-8, but has the byte 0x" + kDigits[byte / 16] +
                           kDigits[byte % 16] + " at offset " + std::to_string(at));
}

}  // namespace opwheel::kernels

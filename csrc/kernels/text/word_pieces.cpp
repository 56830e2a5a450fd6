#include "kernels/text/word_pieces.h"

#include <algorithm>
#include <stdexcept>

#include "kernels/text/unicode.h"

namespace opwheel::kernels {
namespace {

constexpr std::string_view kUnknown = "[UNK]";
constexpr size_t kLongestWord = 100;  // in bytes

enum class Role { Dropped, Space, Alone, Punctuation, Plain };

bool is_ideograph(char32_t c) {
  constexpr char32_t kBlocks[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                     {0x20000, 0x2a6df}, {0x2a700, 0x2ceaf}, {0x2f800, 0x2fa1f}};
  for (const auto& block : kBlocks) {
    if (c <= block[1]) return c >= block[0];
  }
  return false;
}

Role role_of(char32_t c, CharacterKind kind) {
  switch (kind) {
    case CharacterKind::Control:
      return c == '\t' || c == '\n' || c == '\r' ? Role::Space : Role::Dropped;
    case CharacterKind::Space: return Role::Space;
    case CharacterKind::Punctuation: return Role::Punctuation;
    case CharacterKind::Other:
      return c < 0x80 ? Role::Punctuation : c == 0xfffd ? Role::Dropped : Role::Plain;
    default:
      // torchtext drops this one Malayalam letter.
      return c == 0xd04 ? Role::Dropped : is_ideograph(c) ? Role::Alone : Role::Plain;
  }
}

// Brings marks into Unicode's order. If asked, it drops those that are accents.
void order_marks(const Unicode& unicode, bool drops_accents, std::vector<char32_t>& characters) {
  size_t kept = 0, run_start = 0;
  for (const char32_t c : characters) {
    const int own = unicode.combining_class(c);
    const bool stays = !drops_accents || unicode.kind(c) != CharacterKind::Mark;
    size_t place = kept;
    kept += stays;
    if (own == 0) run_start = kept;
    if (!stays) continue;
    // A longer run makes its word unknown in any order.
    if (own != 0 && kept - run_start <= kLongestWord) {
      for (; place > run_start && unicode.combining_class(characters[place - 1]) > own; --place) {
        characters[place] = characters[place - 1];
      }
    }
    characters[place] = c;
  }
  characters.resize(kept);
}

}  // namespace

// Collects a word, and cuts it into the longest tokens.
class WordPieces::Words {
 public:
  explicit Words(const WordPieces& owner) : owner_(owner) {}

  void add(char32_t c) {
    if (size_ <= kLongestWord) size_ += write_utf8(c, word() + size_);
  }

  void end() {
    const size_t before = ids.size();
    if (size_ > kLongestWord || !cut()) {
      ids.resize(before);
      ids.push_back(owner_.unknown_);
    }
    size_ = 0;
  }

  std::vector<int64_t> ids;

 private:
  static constexpr size_t kPrefix = 2;

  char* word() { return buffer_ + kPrefix; }

  bool cut() {
    for (size_t start = 0, end; start < size_; start = end) {
      // A piece that continues a word starts with ##, which goes over what is done with.
      const size_t prefix = start ? kPrefix : 0;
      char* const piece = word() + start - prefix;
      std::fill_n(piece, prefix, '#');
      int32_t id = StringTable::kAbsent;
      for (end = std::min(size_, start + owner_.longest_token_); end > start; --end) {
        if (end < size_ && (word()[end] & 0xc0) == 0x80) continue;
        id = owner_.tokens_.find({piece, prefix + end - start});
        if (id != StringTable::kAbsent) break;
      }
      if (id == StringTable::kAbsent) return false;
      ids.push_back(id);
    }
    return true;
  }

  const WordPieces& owner_;
  char buffer_[kPrefix + kLongestWord + 4];
  size_t size_ = 0;
};

WordPieces::WordPieces(const Strings& tokens, bool lower_case, std::optional<bool> strip_accents,
                       const Strings& never_split)
    : tokens_("the vocabulary", tokens),
      lowers_(lower_case),
      strips_accents_(lower_case || strip_accents.has_value()),
      unknown_(tokens_.find(kUnknown)) {
  for (const auto token : tokens) longest_token_ = std::max(longest_token_, token.size());
  for (size_t i = 0; i < never_split.size(); ++i) {
    check_utf8("never_split", never_split[i], i);
    never_split_.add(never_split[i]);
  }
}

std::vector<int64_t> WordPieces::split(std::string_view text) const {
  const Unicode& unicode = Unicode::tables();
  Words words(*this);
  words.ids.reserve(text.size() / 3 + 1);
  std::vector<char32_t> characters;
  characters.reserve(kLongestWord);
  for (size_t start = 0, end; start < text.size(); start = end + 1) {
    end = std::min(text.find(' ', start), text.size());
    const std::string_view stretch = text.substr(start, end - start);
    const bool is_kept = never_split_.size() && never_split_.find(stretch) != StringTable::kAbsent;

    characters.clear();
    for (size_t at = 0; at < stretch.size();) {
      const char32_t c = next_character(stretch, at);
      if (strips_accents_ && c == 0) break;
      strips_accents_ ? unicode.decompose(c, characters) : characters.push_back(c);
    }
    if (strips_accents_) order_marks(unicode, !is_kept, characters);

    for (const char32_t c : characters) {
      const Role role = role_of(c, unicode.kind(c));
      if (role == Role::Dropped) continue;
      const bool is_alone = role == Role::Alone || (role == Role::Punctuation && !is_kept);
      if (role == Role::Space || is_alone) words.end();
      if (role != Role::Space) words.add(lowers_ && !is_kept ? unicode.lower_case(c) : c);
      if (is_alone) words.end();
    }
    words.end();
  }
  return std::move(words.ids);
}

std::vector<int64_t> WordPieces::encode(std::string_view text) const {
  std::vector<int64_t> ids = split(text);
  if (unknown_ == StringTable::kAbsent && std::count(ids.begin(), ids.end(), unknown_)) {
    throw std::runtime_error("the text has an unknown word, but the vocabulary has no '[UNK]'");
  }
  return ids;
}

Strings WordPieces::tokenize(std::string_view text) const {
  Strings pieces;
  for (const int64_t id : split(text)) {
    pieces.push_back(id == unknown_ ? kUnknown : tokens_[static_cast<int32_t>(id)]);
  }
  return pieces;
}

}  // namespace opwheel::kernels

#include "kernels/text/byte_pairs.h"

#include <algorithm>

#include "kernels/text/messages.h"
#include "kernels/text/unicode.h"
#include "kernels/text/words.h"

namespace opwheel::kernels {
namespace {

constexpr std::string_view kEndOfWord = "</w>";

Strings strings_of(const BytePairs::Entries& entries) {
  Strings strings;
  for (const BytePairs::Entry& entry : entries) strings.push_back(entry.string);
  return strings;
}

}  // namespace

BytePairs::BytePairs(Style style, const Entries& ids, Entries ranks, std::string_view separator,
                     const Entries& bytes)
    : style_(style), symbols_("bpe_encoder", strings_of(ids)) {
  for (const Entry& entry : ids) {
    symbol_of_id_.emplace(entry.number, static_cast<int32_t>(ids_.size()));
    ids_.push_back(entry.number);
  }
  add_bytes(bytes);
  add_merges(std::move(ranks), separator);
  for (const std::string_view marker : ClipWords::kMarkers) symbols_.add(marker);
}

int32_t BytePairs::add_joined(std::string_view left, std::string_view right) {
  return symbols_.add(std::string(left).append(right));
}

void BytePairs::add_bytes(const Entries& bytes) {
  of_byte_.fill(StringTable::kAbsent);
  of_last_byte_ = of_byte_;
  for (const auto& [symbol, byte] : bytes) {
    if (byte < 0 || byte > 255) {
      throw std::runtime_error("byte_encoder has the key " + std::to_string(byte) +
                               ", which is no byte");
    }
    check_utf8("byte_encoder", symbol, byte);
    if (symbol.empty()) {
      throw std::runtime_error("byte_encoder[" + std::to_string(byte) + "] is empty");
    }
    of_byte_[byte] = symbols_.add(symbol);
    of_last_byte_[byte] = add_joined(symbol, style_ == Style::Clip ? kEndOfWord : "");
    byte_of_symbol_.emplace(of_byte_[byte], static_cast<char>(byte));
  }
}

void BytePairs::add_merges(Entries ranks, std::string_view separator) {
  check_utf8("the separator", separator);
  if (separator.empty()) throw std::runtime_error("the separator is empty");
  for (size_t i = 0; i < ranks.size(); ++i) check_utf8("bpe_merge_ranks", ranks[i].string, i);
  std::sort(ranks.begin(), ranks.end(), [](const Entry& a, const Entry& b) {
    return a.number != b.number ? a.number < b.number : a.string < b.string;
  });
  for (const Entry& merge : ranks) {
    // torchtext's reader makes an entry of any line, such as an empty one.
    const size_t at = merge.string.find(separator);
    if (at == separator.npos) continue;
    const std::string_view left = merge.string.substr(0, at);
    const std::string_view right = merge.string.substr(at + separator.size());
    merges_.add(symbols_.add(left), symbols_.add(right), add_joined(left, right));
  }
}

void BytePairs::add_word(std::string_view bytes, std::vector<int32_t>& word,
                         std::vector<int32_t>& all) const {
  word.clear();
  for (const uint8_t byte : bytes) {
    word.push_back((word.size() + 1 < bytes.size() ? of_byte_ : of_last_byte_)[byte]);
    if (word.back() != StringTable::kAbsent) continue;
    throw std::runtime_error("the text has the byte " + std::to_string(byte) + " in " +
                             quoted(bytes) + ", which byte_encoder lacks");
  }
  merges_.apply(word);
  all.insert(all.end(), word.begin(), word.end());
}

std::vector<int32_t> BytePairs::split(std::string_view text) const {
  std::vector<int32_t> all, word;
  Gpt2Words gpt2_words(text);
  ClipWords clip_words(text);
  const bool is_clip = style_ == Style::Clip;
  for (std::string_view bytes;
       !(bytes = is_clip ? clip_words.next() : gpt2_words.next()).empty();) {
    if (is_clip && (bytes == ClipWords::kMarkers[0] || bytes == ClipWords::kMarkers[1])) {
      all.push_back(symbols_.find(bytes));
    } else {
      add_word(bytes, word, all);
    }
  }
  return all;
}

std::vector<int64_t> BytePairs::encode(std::string_view text) const {
  std::vector<int64_t> ids;
  for (const size_t symbol : split(text)) {
    if (symbol >= ids_.size()) {
      throw std::runtime_error("the text has the token " + quoted(symbols_[symbol]) +
                               ", which bpe_encoder lacks");
    }
    ids.push_back(ids_[symbol]);
  }
  return ids;
}

Strings BytePairs::tokenize(std::string_view text) const {
  Strings tokens;
  for (const int32_t symbol : split(text)) tokens.push_back(symbols_[symbol]);
  return tokens;
}

std::vector<char> BytePairs::decode(const std::vector<int64_t>& ids) const {
  std::vector<char> bytes;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto refusal = [&](const std::string& why) {
      return std::runtime_error("tokens[" + std::to_string(i) + "] is " + std::to_string(ids[i]) +
                                ", which " + why);
    };
    const auto symbol = symbol_of_id_.find(ids[i]);
    if (symbol == symbol_of_id_.end()) throw refusal("bpe_encoder lacks");
    const std::string_view token = symbols_[symbol->second];
    for (size_t start = 0, end = 0; start < token.size(); start = end) {
      next_character(token, end);
      const auto byte = byte_of_symbol_.find(symbols_.find(token.substr(start, end - start)));
      if (byte == byte_of_symbol_.end()) {
        throw refusal("is " + quoted(token) + ", and not made of byte_encoder's characters");
      }
      bytes.push_back(byte->second);
    }
  }
  return bytes;
}

}  // namespace opwheel::kernels

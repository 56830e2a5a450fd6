// Usage: fuzz_tokenizers FIRST_SEED END_SEED
// Gives the tokenizers random vocabularies and text, valid or not, with no torch in the process.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <set>
#include <stdexcept>
#include <string>

#include "kernels/text/byte_pairs.h"
#include "kernels/text/unicode.h"
#include "kernels/text/vocabulary.h"
#include "kernels/text/word_pieces.h"

using namespace opwheel::kernels;

namespace {

std::mt19937 generator;
long seed;
std::map<std::string, long> counts;

size_t below(size_t limit) { return generator() % limit; }

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "seed %ld: %s\n", seed, what);
  std::exit(1);
}

std::string utf8(char32_t c) {
  char bytes[4];
  return {bytes, static_cast<size_t>(write_utf8(c, bytes))};
}

// With `spoils`, now and then a byte is changed.
std::string random_text(size_t longest, bool spoils) {
  static const char* const kParts[] = {"a",  "b",  "aa",     "ab",     " ",      "  ",
                                       "\n", "\r", "'",      "'s",     "#",      "##",
                                       "1",  "A",  "\u0301", "\u00e9", "\ud55c", "<|endoftext|>"};
  std::string text;
  const size_t kinds = 1 + below(std::size(kParts) + 4);
  for (size_t count = below(longest + 1); count > 0; --count) {
    const size_t kind = below(kinds);
    const char32_t any = below(2) ? below(0x3100) : 0xe000 + below(0x102000);
    text += kind < std::size(kParts) ? kParts[kind] : utf8(any);
  }
  if (spoils && !text.empty() && below(4) == 0) text[below(text.size())] = below(256);
  return text;
}

// In memory of just its size, so that a read past the end is seen.
struct Exact {
  explicit Exact(const std::string& text) : bytes(text.begin(), text.end()) {}
  std::string_view view() const { return {bytes.data(), bytes.size()}; }
  std::vector<char> bytes;
};

// A message must be text that any host can show.
template <class Body>
void attempt(const std::string& name, const Body& body) {
  try {
    body();
    ++counts[name + " accepted"];
  } catch (const std::runtime_error& error) {
    require(find_invalid_utf8(error.what()) == std::string::npos, "a message is no UTF-8");
    ++counts[name + " refused"];
  }
}

template <class Body>
void for_some_texts(const std::string& name, const Body& body) {
  for (const size_t longest : {0, 3, 20, 400}) {
    const Exact text(random_text(longest, true));
    attempt(name, [&] {
      check_utf8("text", text.view());
      body(text.view());
    });
  }
}

void fuzz_utf8() {
  const Exact text(random_text(3, true));
  const std::string_view valid = text.view().substr(0, find_invalid_utf8(text.view()));
  std::string again;
  for (size_t at = 0; at < valid.size();) again += utf8(next_character(valid, at));
  require(again == valid, "valid UTF-8 is written back otherwise");
}

void fuzz_word_pieces() {
  std::set<std::string> tokens{"a", "##a", below(8) ? "[UNK]" : ""};
  const bool spoils = below(4) == 0;
  for (size_t i = below(40); i > 0; --i) tokens.insert("##" + random_text(2, spoils));
  for (size_t i = below(40); i > 0; --i) tokens.insert(random_text(below(9) ? 2 : 150, spoils));
  const Strings views(tokens.begin(), tokens.end());
  const std::string kept = random_text(3, spoils);
  attempt("BERT's state", [&] {
    const auto strips = below(2) ? std::optional<bool>(below(2)) : std::nullopt;
    const WordPieces bert(views, below(2), strips, {kept});
    for_some_texts("BERT's text", [&](std::string_view text) {
      const Strings pieces = bert.tokenize(text);
      Strings of_ids;
      for (const int64_t id : bert.encode(text)) of_ids.push_back(views.at(id));
      require(of_ids == pieces, "BERT's ids are not its tokens'");
    });
  });
}

void fuzz_vocabulary() {
  const Exact file(random_text(30, true));
  attempt("a vocabulary", [&] {
    const Strings lines = lines_of_vocabulary(file.view());
    std::vector<std::string> expected(lines.begin(), lines.end());
    Vocabulary vocabulary(lines, {});
    for_some_texts("a token", [&](std::string_view token) {
      const int64_t index = static_cast<int64_t>(below(expected.size() + 3)) - 1;
      vocabulary.insert(token, index);
      expected.emplace(expected.begin() + index, token);
    });
    require(vocabulary.tokens() == Strings(expected.begin(), expected.end()), "a token is lost");
    for (int64_t i = 0; i < vocabulary.size(); ++i) {
      require(vocabulary.index_of(expected[i]) == i, "a token has another's index");
    }
  });
}

// Against the rule as it is stated. Few symbols make long runs, and merges come in any order.
void fuzz_merges() {
  std::vector<std::string> symbols{"a", "b", "c"};
  std::vector<std::array<int32_t, 3>> rules;
  std::set<std::pair<int32_t, int32_t>> taken;
  for (size_t i = below(30); i > 0; --i) {
    const int32_t left = below(symbols.size()), right = below(symbols.size());
    const std::string whole = symbols[left] + symbols[right];
    if (whole.size() > 12 || !taken.emplace(left, right).second) continue;
    const size_t merged = std::find(symbols.begin(), symbols.end(), whole) - symbols.begin();
    if (merged == symbols.size()) symbols.push_back(whole);
    rules.push_back({left, right, static_cast<int32_t>(merged)});
  }
  if (below(2)) std::shuffle(rules.begin(), rules.end(), generator);
  Merges merges;
  for (const auto& [left, right, merged] : rules) merges.add(left, right, merged);

  std::vector<int32_t> word(below(300));
  const size_t kinds = 1 + below(3);
  for (int32_t& symbol : word) symbol = below(kinds);
  std::vector<int32_t> expected = word;
  for (size_t rank = 0; rank < rules.size();) {
    const size_t before = expected.size();
    for (size_t i = 0; i + 1 < expected.size(); ++i) {
      if (expected[i] != rules[rank][0] || expected[i + 1] != rules[rank][1]) continue;
      expected[i] = rules[rank][2];
      expected.erase(expected.begin() + i + 1);
    }
    rank = expected.size() < before ? 0 : rank + 1;
  }
  merges.apply(word);
  require(word == expected, "the merges break their rule");
}

void fuzz_byte_pairs(BytePairs::Style style) {
  const bool spoils = below(3) == 0, is_clip = style == BytePairs::Style::Clip;
  const std::string separator = spoils ? random_text(1, true) : "\x01";
  std::vector<std::string> of_byte;
  for (char32_t byte = 0; byte < 256; ++byte) of_byte.push_back(utf8(byte + 0x100));
  std::set<std::string> tokens(of_byte.begin(), of_byte.end()), pairs;
  for (const std::string& symbol : of_byte) tokens.insert(symbol + (is_clip ? "</w>" : ""));
  std::vector<std::string> common{of_byte['a'], of_byte['b'], of_byte[' ']};
  for (size_t i = below(20); i > 0; --i) {
    const std::string left = common[below(common.size())], right = common[below(common.size())];
    pairs.insert(spoils && below(4) == 0 ? random_text(3, true) : left + separator + right);
    common.push_back(left + right);
    tokens.insert(spoils && below(4) == 0 ? random_text(3, true) : common.back());
  }
  if (spoils) of_byte[below(256)] = random_text(2, true);

  const auto numbered = [&](const auto& strings) {
    BytePairs::Entries entries;
    for (const std::string& string : strings) {
      const int64_t odd[] = {0, -1, 97, INT64_MIN, INT64_MAX};
      entries.push_back(
          {string, spoils && below(300) == 0 ? odd[below(5)] : int64_t(entries.size())});
    }
    return entries;
  };
  attempt("a state of pairs", [&] {
    const BytePairs encoder(style, numbered(tokens), numbered(pairs), separator, numbered(of_byte));
    for_some_texts("a text for pairs", [&](std::string_view text) {
      const std::vector<int64_t> ids = encoder.encode(text);
      require(ids.size() == encoder.tokenize(text).size(), "ids and tokens differ in count");
      const std::vector<char> again = encoder.decode(ids);
      if (spoils || is_clip) return;
      require(std::string_view(again.data(), again.size()) == text, "a text is decoded otherwise");
      ++counts["a round trip"];
    });
  });
}

}  // namespace

int main(int, char** arguments) {
  for (seed = std::atol(arguments[1]); seed < std::atol(arguments[2]); ++seed) {
    generator.seed(seed);
    fuzz_utf8();
    fuzz_word_pieces();
    fuzz_vocabulary();
    fuzz_merges();
    fuzz_byte_pairs(BytePairs::Style::Gpt2);
    fuzz_byte_pairs(BytePairs::Style::Clip);
  }
  for (const auto& [outcome, count] : counts) std::printf("%s: %ld\n", outcome.c_str(), count);
}

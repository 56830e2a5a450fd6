#include "kernels/text/vocabulary.h"

#include "kernels/text/messages.h"
#include "kernels/text/unicode.h"

namespace opwheel::kernels {
namespace {

std::string argument(const char* alone, const char* list, int64_t position) {
  return position < 0 ? alone : list + ("[" + std::to_string(position) + "]");
}

}  // namespace

Strings Vocabulary::tokens() const {
  Strings all;
  for (int32_t i = 0; i < tokens_.size(); ++i) all.push_back(tokens_[i]);
  return all;
}

bool Vocabulary::contains(std::string_view token) const {
  check_utf8("token", token);
  return tokens_.find(token) != StringTable::kAbsent;
}

int64_t Vocabulary::index_of(std::string_view token, int64_t position) const {
  if (const int32_t index = tokens_.find(token); index != StringTable::kAbsent) return index;
  check_utf8(position < 0 ? "token" : "tokens", token, position);
  if (default_index) return *default_index;
  throw std::runtime_error(argument("token", "tokens", position) + " is " + quoted(token) +
                           ", which is not in the vocabulary, and no default index is set");
}

std::string_view Vocabulary::token_at(int64_t index, int64_t position) const {
  if (index >= 0 && index < size()) return tokens_[static_cast<int32_t>(index)];
  throw std::runtime_error(argument("index", "indices", position) + " is " + std::to_string(index) +
                           ", but the vocabulary has " + std::to_string(size()) + " tokens");
}

void Vocabulary::insert(std::string_view token, int64_t index) {
  if (index < 0 || index > size()) {
    throw std::runtime_error("index is " + std::to_string(index) + ", but must be from 0 to " +
                             std::to_string(size()));
  }
  if (contains(token)) {
    throw std::runtime_error("token is " + quoted(token) + ", which has the index " +
                             std::to_string(index_of(token)) + " already");
  }
  if (index == size()) {
    tokens_.add(token);
    return;
  }
  Strings all = tokens();
  all.insert(all.begin() + index, token);
  tokens_ = StringTable("tokens", all);
}

Strings lines_of_vocabulary(std::string_view content) {
  if (content.substr(0, 2) == "\xff\xfe" || content.substr(0, 2) == "\xfe\xff") {
    throw std::runtime_error("the file is UTF-16; save it as UTF-8");
  }
  check_utf8("the file", content);
  if (content.substr(0, 3) == "\xef\xbb\xbf") content.remove_prefix(3);
  content = content.substr(0, content.find_last_not_of("\r\n") + 1);
  if (content.empty()) throw std::runtime_error("the file holds no token");
  const char line_end = content.find('\n') == content.npos ? '\r' : '\n';
  Strings lines;
  StringTable seen;
  for (size_t start = 0, end = 0; end != content.npos; start = end + 1) {
    end = content.find(line_end, start);
    std::string_view line = content.substr(start, end - start);
    if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
    if (line.empty()) line = "\n";
    if (seen.add(line) == static_cast<int32_t>(lines.size())) lines.push_back(line);
  }
  // No word ends in a blank. They stay where the token would then come twice.
  for (std::string_view& line : lines) {
    const std::string_view bare = line.substr(0, line.find_last_not_of(" \t") + 1);
    const int32_t count = seen.size();
    if (!bare.empty() && seen.add(bare) == count) line = bare;
  }
  return lines;
}

}  // namespace opwheel::kernels

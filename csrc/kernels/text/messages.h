// For this folder's .cpp files alone.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace opwheel::kernels {

// Valid UTF-8, in quotes, and cut short where it is long.
inline std::string quoted(std::string_view token) {
  size_t end = token.size() < 60 ? token.size() : 60;
  while (end < token.size() && (token[end] & 0xc0) == 0x80) ++end;
  std::string shown = "'";
  for (const char byte : token.substr(0, end)) {
    shown += byte == 0 ? "\\0" : byte == '\n' ? "\\n" : std::string_view(&byte, 1);
  }
  return shown + (end < token.size() ? "...'" : "'");
}

}  // namespace opwheel::kernels

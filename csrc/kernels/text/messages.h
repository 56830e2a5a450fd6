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
  // The message would end at a NUL.
  for (const char byte : token.substr(0, end)) shown += byte ? std::string_view(&byte, 1) : "\\0";
  return shown + (end < token.size() ? "...'" : "'");
}

}  // namespace opwheel::kernels

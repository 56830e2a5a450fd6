// Builds messages without iostreams, whose locale state is fragile in a statically linked
// libstdc++.
#pragma once

#include <cstdio>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "binding/tensor.h"

namespace opwheel {

template <class Part>
void append(std::string& message, const Part& part) {
  if constexpr (std::is_same_v<Part, DType>) {
    message += name_of(part);
  } else if constexpr (std::is_same_v<Part, Shape>) {
    message += '[';
    for (size_t i = 0; i < part.size(); ++i) message += (i ? ", " : "") + std::to_string(part[i]);
    message += ']';
  } else if constexpr (std::is_floating_point_v<Part>) {
    char digits[32];
    std::snprintf(digits, sizeof digits, "%g", static_cast<double>(part));
    // The sign of a NaN means nothing.
    message += part == part ? digits : "nan";
  } else if constexpr (std::is_integral_v<Part>) {
    message += std::to_string(part);
  } else if constexpr (std::is_same_v<Part, std::string_view>) {
    // A caller's string may hold a NUL, at which the message would end.
    for (const char byte : part) message += byte ? std::string_view(&byte, 1) : "\\0";
  } else {
    message += part;
  }
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string message;
  (append(message, parts), ...);
  return message;
}

// Say which argument is wrong and what it holds. The table puts the op's name in front.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw std::runtime_error(text(parts...));
}

// Every error leaves as a std::runtime_error that starts with the op's name.
template <class Body>
auto naming_errors(std::string_view op, const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail(op, ": not enough memory");
  } catch (const std::length_error&) {
    fail(op, ": not enough memory");
  } catch (const std::exception& error) {
    fail(op, ": ", error.what());
  }
}

}  // namespace opwheel

// Learns of an overflow from the processor's flag, which costs the loops nothing.
#pragma once

#include <cfenv>

namespace opwheel::kernels {

// Calls `body`, and tells whether finite numbers gave an infinite one in it, on this thread.
template <class Body>
bool overflows(const Body& body) {
  if (std::fetestexcept(FE_OVERFLOW)) std::feclearexcept(FE_OVERFLOW);
  body();
  return std::fetestexcept(FE_OVERFLOW) != 0;
}

}  // namespace opwheel::kernels

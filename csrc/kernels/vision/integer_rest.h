// Keeps the last digits of an int64 that a kernel reads as a double.
#pragma once

#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// What the nearest double lacks. That may be 2^63, so it is not turned back into an integer.
OPWHEEL_PORTABLE inline float rest_of(int64_t value) {
  const int64_t last_bits = value & 2047;
  return static_cast<float>((static_cast<double>(value - last_bits) - static_cast<double>(value)) +
                            static_cast<double>(last_bits));
}

}  // namespace opwheel::kernels

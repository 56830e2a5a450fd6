#pragma once

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// A value with its derivative. In float32, a product would overflow on the way and lose digits.
struct Dual {
  double value, slope;

  OPWHEEL_PORTABLE Dual operator*(Dual other) const {
    return {value * other.value, value * other.slope + slope * other.value};
  }
};

}  // namespace opwheel::kernels

#pragma once

#include "kernels/common/portable.h"

namespace opwheel::kernels {

// A value with its derivative.
template <class T>
struct Dual {
  T value, slope;

  OPWHEEL_PORTABLE Dual operator*(Dual other) const {
    return {value * other.value, value * other.slope + slope * other.value};
  }
};

}  // namespace opwheel::kernels

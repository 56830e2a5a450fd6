// A sample between four pixels. It has internal linkage: see Note [Instruction sets].
#pragma once

#include "kernels/common/portable.h"

namespace opwheel::kernels {
namespace {

// The corners are top left, top right, bottom left and bottom right. V may be a vector.
template <class V>
struct Bilinear {
  OPWHEEL_PORTABLE V share(int corner) const {
    return (corner / 2 ? down : 1 - down) * (corner % 2 ? across : 1 - across);
  }
  OPWHEEL_PORTABLE V value(const V* at) const {
    return at[0] * share(0) + at[1] * share(1) + (at[2] * share(2) + at[3] * share(3));
  }
  OPWHEEL_PORTABLE V slope_across(const V* at) const {
    return (at[1] - at[0]) * (1 - down) + (at[3] - at[2]) * down;
  }
  OPWHEEL_PORTABLE V slope_down(const V* at) const {
    return (at[2] - at[0]) * (1 - across) + (at[3] - at[1]) * across;
  }

  V across, down;  // from the top left
};

}  // namespace
}  // namespace opwheel::kernels

// How large and how small coordinates are, which decides the arithmetic for their distances.
#pragma once

#include "kernels/common/dtype.h"

namespace opwheel::kernels {

struct Magnitudes {
  double smallest;  // other than 0; infinite if there is none
  double largest;   // NaN if any value is
};

// For float32 or float64. On CUDA it waits for the stream.
Magnitudes magnitudes_of(DType dtype, const void* values, int64_t count);

}  // namespace opwheel::kernels

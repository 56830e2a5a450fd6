// Numbers the voxel of each point.
#pragma once

#include <cstdint>

#include "kernels/common/dtype.h"

namespace opwheel::kernels {

// Which steps of (coordinate - start) / size round to float32. Upstream's do as torch promotes the
// dtypes, and for a point on the edge of a voxel that decides.
struct Rounding {
  bool difference, quotient;
};

struct Grid {
  DType dtype;  // float32 or float64
  int64_t count, dims;
  const void* points;   // [count, dims], finite
  const double* size;   // [dims], positive
  const double* start;  // [dims], or null for the lowest coordinates
  const double* end;    // likewise, for the highest
  Rounding of_points, of_end;
};

// Gives false if a number does not fit int64.
bool number_voxels(const Grid& grid, int64_t* out);

}  // namespace opwheel::kernels

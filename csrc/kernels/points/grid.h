// Numbers the voxel of each point.
#pragma once

#include <math.h>

#include <cstdint>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// Which steps of (coordinate - start) / size round to float32. Upstream's do as torch promotes the
// dtypes, and for a point on the edge of a voxel that decides.
struct Rounding {
  bool difference, quotient;
};

// The voxel that lies `offset` from the start, along one axis. Gives false on overflow.
OPWHEEL_PORTABLE inline bool cell_of(double offset, double size, Rounding rounding, int64_t& cell) {
  // A double that is rounded to float equals the result in float.
  if (rounding.difference) offset = static_cast<float>(offset);
  double cells = offset / size;
  if (rounding.quotient) cells = static_cast<float>(cells);
  const bool fits = fabs(cells) < 0x1p62;
  cell = fits ? static_cast<int64_t>(cells) : 0;
  return fits;
}

struct Grid {
  DType dtype;  // float32 or float64
  int64_t count, dims;
  const void* points;   // [count, dims], finite
  const double* size;   // [dims], positive
  const double* start;  // [dims], or null for the lowest coordinates
  const double* end;    // likewise, for the highest
  Rounding of_points, of_end;
};

bool all_positive(const double* values, int64_t count);

// Gives false if a number does not fit int64.
bool number_voxels(const Grid& grid, int64_t* out);

}  // namespace opwheel::kernels

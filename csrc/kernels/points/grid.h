// Numbers the voxel of each point.
#pragma once

#include "kernels/common/dtype.h"
#include "kernels/points/voxels.h"

namespace opwheel::kernels {

// [dims], in float64 or int64.
struct PerAxis {
  const void* values;
  bool is_integer;

  OPWHEEL_PORTABLE Number operator[](int64_t dim) const {
    return is_integer ? number_of(static_cast<const int64_t*>(values)[dim])
                      : number_of(static_cast<const double*>(values)[dim]);
  }
};

struct Grid {
  DType dtype;  // float32, float64 or int64
  int64_t count, dims;
  const void* points;  // [count, dims], finite
  PerAxis size;        // positive
  PerAxis start;       // without values, the lowest coordinates
  PerAxis end;         // likewise, the highest
  Rounding of_points, of_end;
};

bool all_positive(const double* values, int64_t count);

// Gives false if a number does not fit int64.
bool number_voxels(const Grid& grid, int64_t* out);

}  // namespace opwheel::kernels

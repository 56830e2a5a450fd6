// One row of unit_vectors, in neighbors.h.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstdint>

#include "kernels/common/portable.h"

namespace opwheel::kernels {

template <class T>
OPWHEEL_PORTABLE inline void write_unit_vector(const T* point, int64_t dims, T* unit) {
  // Scaled first, so that no square overflows and multiples of one vector tie exactly.
  double largest = 0, squares = 0;
  for (int64_t d = 0; d < dims; ++d) largest = std::max(largest, fabs(double{point[d]}));
  unit[dims] = largest == 0;
  if (largest == 0) largest = squares = 1;
  for (int64_t d = 0; d < dims; ++d) squares += (point[d] / largest) * (point[d] / largest);
  const double scale = 1 / sqrt(squares);
  for (int64_t d = 0; d < dims; ++d) unit[d] = static_cast<T>(point[d] / largest * scale);
}

}  // namespace opwheel::kernels

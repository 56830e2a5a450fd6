// Batches of dense matrix products on the device, in float32 or float64. The order of each sum
// depends on the shapes alone.
#pragma once

#include <cstdint>

#include "kernels/common/dtype.h"

namespace opwheel::kernels::cuda {

template <class Pointer>
struct MatricesOf {
  Pointer data;
  int64_t batch_step, row_step, column_step;
};

// For each batch, out[rows, columns] = initial + left[rows, depth] * right[depth, columns].
// It is fastest if one step of `left`, one of `right` and the column_step of `out` are 1.
struct Products {
  DType dtype;
  int64_t batches, rows, columns, depth;
  MatricesOf<const void*> left, right;
  MatricesOf<void*> out;
  MatricesOf<const void*> initial = {};  // optional, and it may be `out`
};

void multiply(const Products& products);

}  // namespace opwheel::kernels::cuda

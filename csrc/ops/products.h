// Dense matrix products, by torch's own on each device.
#pragma once

#include "binding/tensor.h"

namespace opwheel::ops {

// A matrix within a contiguous tensor, which must outlive it.
struct MatrixIn {
  const Tensor* tensor;
  int64_t offset, rows, columns;
  bool is_transposed = false;  // then its columns lie in memory as rows

  MatrixIn transposed() const { return {tensor, offset, columns, rows, !is_transposed}; }
};

struct MatrixProduct {
  MatrixIn left, right, out;  // `out` is not transposed
};

// The dtype in which this device multiplies.
DType product_dtype(DType dtype);

// Contiguous and of that dtype. The last bits of a product then do not depend on how it lay.
Tensor as_factor(const Tensor& tensor);

// To be written by products. Those without depth write nothing, so they need `zeros`.
Tensor allocate_product(const Shape& shape, DType dtype, bool zeros);

void multiply(const std::vector<MatrixProduct>& products);

}  // namespace opwheel::ops

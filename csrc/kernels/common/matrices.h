// Small dense products and transpositions. Products are in float32 or float64.
//
// They are our own, and not torch's BLAS, because the order of their sums must not depend on the
// count of threads. However deep a product is, its error stays below 1e-5 of its terms' magnitudes.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

// A deeper product of floats is summed in blocks of this depth, and those in double.
constexpr int64_t kBlockDepth = 256;

// Element (row, column) is at data[row * row_step + column * column_step].
template <class Pointer>
struct MatrixOf {
  Pointer data;
  int64_t row_step;
  int64_t column_step = 1;
};
using Matrix = MatrixOf<void*>;
using ConstMatrix = MatrixOf<const void*>;

// out[rows, columns] += left[rows, depth] * right[depth, columns]. Only `left` may have a
// column_step.
struct Product {
  DType dtype;
  int64_t rows, columns, depth;
  ConstMatrix left, right;
  Matrix out;
};

template <Isa>
void add_product(const Product& product);

// From [rows, columns] to [columns, rows]. Neither may have a column_step. `from_dtype` is
// `to_dtype`, or its wide one.
template <Isa>
void transpose_block(int64_t rows, int64_t columns, DType from_dtype, ConstMatrix from,
                     DType to_dtype, Matrix to);

// The same for a batch of contiguous matrices, on all threads. CUDA has only the wide dtypes.
void transpose_each(DType dtype, int64_t batches, int64_t rows, int64_t columns, const void* from,
                    void* to);

}  // namespace opwheel::kernels

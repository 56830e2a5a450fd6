// A CSR matrix times a batch of dense ones, and the two products that its gradients need.
#pragma once

#include "kernels/common/reduce_rows.h"

namespace opwheel::kernels {

// The dense operand is [batches, columns, width] and the product [batches, rows, width].
struct SpmmShape {
  const int64_t* rowptr;
  const int64_t* col;
  int64_t rows, columns, entries;
  int64_t batches, width;
  int64_t longest = INT64_MAX;  // no row has more entries
};

// How much each entry counts in its row: in full, one share of a mean, or, given `arg`, only in
// the elements of the product that it won. With `arg` the dtype must be wide.
struct Weighting {
  bool mean;
  const int64_t* arg;
};

// `value`, here and below, is optional and of the wide dtype.
inline RowGroups rows_of_product(const SpmmShape& shape, const void* value) {
  RowGroups layout{shape.batches, shape.columns, shape.width, shape.rows, shape.entries};
  layout.ptr = shape.rowptr;
  layout.rows = shape.col;
  layout.weights = value;
  layout.longest = shape.longest;
  layout.finite_limit_without_winner = true;
  return layout;
}

void spmm(const Reduction& reduction, const SpmmShape& shape, const void* value);

// The product that min or max gave, for other operands but the same winners.
void spmm_of_winners(const SpmmShape& shape, const int64_t* arg, DType dtype, const void* value,
                     const void* dense, void* out);

// The transposed matrix times `src`, which is shaped like the product.
void spmm_transposed(const SpmmShape& shape, Weighting weighting, DType dtype, const void* value,
                     const void* src, void* out);

// For each entry (i, j), the dot product of row i of `left` and row j of `right`, summed over the
// batches. `out` is of the wide dtype.
struct SampledProduct {
  DType dtype;
  const void* left;
  const void* right;
  void* out;
};
void spmm_sampled(const SpmmShape& shape, Weighting weighting, const SampledProduct& product);

template <Isa>
void sample_row_range(const SpmmShape& shape, bool mean, const SampledProduct& product,
                      int64_t first_row, int64_t last_row);

}  // namespace opwheel::kernels

// The transposed product without a sort: each row of `src` is added where its entries point.
#pragma once

#include "kernels/sparse/spmm.h"

namespace opwheel::kernels {

struct Spreading {
  DType dtype;  // float32 or float64
  bool mean;
  const void* value;  // optional
  const void* src;
  void* out;
};

// False if a sum overflowed. Else the bits are those of reduce_rows on the transposed matrix.
bool transpose_by_spreading(const SpmmShape& shape, const Spreading& spreading);

// A row of `out` that has taken a whole block of terms is moved here, and starts again from 0. See
// Note [Sums of groups].
struct FullBlocks {
  const int64_t* ends;  // the entries that fill a block, rising, and then -1
  void* sums;           // [blocks, last_column - first_column]
};

// Adds to `out`.
template <Isa>
void spread_rows(const SpmmShape& shape, const Spreading& spreading, const FullBlocks& blocks,
                 int64_t batch, int64_t first_column, int64_t last_column);

}  // namespace opwheel::kernels

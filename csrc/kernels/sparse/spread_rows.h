// The transposed product without a sort: each row of `src` is added where its entries point.
#pragma once

#include "kernels/sparse/spmm.h"

namespace opwheel::kernels {

struct Spreading {
  DType dtype;  // float32 or float64
  bool mean;
  const void* value;  // optional
  const void* src;
  void* out;  // zeroed
};

template <Isa>
void spread_rows(const SpmmShape& shape, const Spreading& spreading, int64_t batch,
                 int64_t first_column, int64_t last_column);

}  // namespace opwheel::kernels

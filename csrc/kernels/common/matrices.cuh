// The CUDA twin of matrices.h's transposition, for other kernels. products.cuh has the products.
#pragma once

#include "kernels/common/matrices.h"

namespace opwheel::kernels::cuda {

void transpose_each(DType dtype, int64_t batches, int64_t rows, int64_t columns, const void* from,
                    void* to);

}  // namespace opwheel::kernels::cuda

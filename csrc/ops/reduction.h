// The tensors of one reduction, as scatter, segment and spmm share them.
#pragma once

#include <tuple>

#include "kernels/common/reduce_rows.h"
#include "ops/checks.h"
#include "ops/tensors.h"

namespace opwheel::ops {

using kernels::Reduce;

// Kernels take every floating dtype as it is, and integers as int64.
inline DType kernel_dtype(DType dtype) { return is_floating(dtype) ? dtype : wide(dtype); }

// A sum or a mean of complex numbers is that of their parts.
template <Reduce R>
void check_reducible(std::string_view name, const Tensor& values) {
  (R == Reduce::Sum || is_mean(R) ? check_numbers : check_real)(name, values);
}

// Converts the operands to `dtype`, allocates, and calls `kernel(const kernels::Reduction&)`.
// Gives the result in the dtype of `src`, and with WithArg the winners too.
template <Reduce R, bool WithArg = has_winner(R), class Kernel>
auto run_reduction(const Tensor& src, const OptionalTensor& initial, const Shape& shape,
                   DType dtype, const Kernel& kernel) {
  const Tensor out = allocate(shape, dtype);
  const OptionalTensor arg = allocate_if(WithArg, shape, DType::Int64);
  if (out.numel() > 0) {
    const Tensor dense_src = dense(src, dtype);
    const OptionalTensor dense_initial = dense(initial, dtype);
    kernel(kernels::Reduction{R, part_of(dtype), dense_src.data(), data_or_null(dense_initial),
                              out.data(), data_or_null<int64_t>(arg)});
  }
  if constexpr (WithArg) {
    return std::tuple<Tensor, Tensor>(dense(out, src.dtype()), *arg);
  } else {
    return dense(out, src.dtype());
  }
}

}  // namespace opwheel::ops

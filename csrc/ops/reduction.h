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

// It is like `src`, but for its size along `dim`.
inline void check_initial(const Tensor& initial, const Tensor& src, int64_t dim,
                          std::optional<int64_t> groups = std::nullopt) {
  check_dtype(kInitial, initial, src.dtype());
  check_rank(kInitial, initial, src.dim());
  check_shape(kInitial, initial, with_size(src.shape(), dim, groups.value_or(initial.size(dim))));
}

// The derivatives of a min or max. Where `initial` was not beaten, the winner is the count of
// members.
#define WHERE_UNBEATEN(values, dim) \
  "aten.masked_fill.Scalar(" values ", aten.lt.Scalar(result1, src.size(" dim ")), 0)"
#define TO_WINNERS(dim) "_write_winners(grad, result1, " dim ", src.size(" dim "))"
#define TANGENTS_OF_WINNERS(dim)                                 \
  tangent("src", "_read_winners(src.tangent, result1, " dim ")") \
      .tangent("initial", WHERE_UNBEATEN("initial.tangent", dim))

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

// A CSR matrix times a dense one.
//
// With the winners of a min or max fixed, the product is linear in the values and in the dense
// operand. So _spmm, _spmm_transposed and _spmm_sampled are each other's gradients, to any order.
#include "kernels/sparse/spmm.h"

#include "ops/csr.h"
#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

class CheckedMatrix : public CheckedCsr {
 public:
  CheckedMatrix(const Tensor& rowptr, const Tensor& col, int64_t columns, std::string_view bound)
      : CheckedCsr(rowptr, col), columns_(columns) {
    this->col.check_below(columns, bound);
  }

  // The shapes of the dense operand and of the product, given either.
  Shape dense_shape(const Tensor& like) const {
    return with_size(like.shape(), like.dim() - 2, columns_);
  }
  Shape product_shape(const Tensor& like) const {
    return with_size(like.shape(), like.dim() - 2, rows());
  }

  kernels::SpmmShape for_kernel(const Tensor& like) const {
    const int64_t batches = product(like.shape(), 0, like.dim() - 2);
    return {rowptr.data(), col.data(), rows(), columns_, entries(), batches, like.size(-1)};
  }

  OptionalTensor wide_values(const OptionalTensor& value, const Tensor& like) const {
    if (value) {
      check_dtype("value", *value, like.dtype());
      check_shape("value", *value, {entries()});
    }
    return dense(value, wide(like.dtype()));
  }

  OptionalTensor winners(const OptionalTensor& arg, const Tensor& like) const {
    if (arg) {
      check_dtype("arg", *arg, DType::Int64);
      check_shape("arg", *arg, product_shape(like));
    }
    return dense(arg, DType::Int64);
  }

 private:
  int64_t columns_;
};

CheckedMatrix matrix_for(const Tensor& rowptr, const Tensor& col, const Tensor& dense_operand) {
  check_rank_at_least("dense", dense_operand, 2);
  return {rowptr, col, dense_operand.size(-2), "the count of rows in dense is"};
}

template <Reduce R, bool WithArg = has_winner(R)>
auto spmm(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
          const Tensor& operand) {
  check_real("dense", operand);
  const CheckedMatrix matrix = matrix_for(rowptr, col, operand);
  const OptionalTensor weights = matrix.wide_values(value, operand);
  return run_reduction<R, WithArg>(operand, std::nullopt, matrix.product_shape(operand),
                                   kernel_dtype(operand.dtype()), [&](const auto& reduction) {
                                     OPWHEEL_KERNEL(spmm)(reduction, matrix.for_kernel(operand),
                                                          data_or_null(weights));
                                   });
}

// The winners take twice the memory of a float32 result, and only the gradient needs them.
Tensor spmm_extreme(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                    const Tensor& operand, bool largest) {
  if (largest) return spmm<Reduce::Max, false>(rowptr, col, value, operand);
  return spmm<Reduce::Min, false>(rowptr, col, value, operand);
}

Tensor spmm_weighted(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                     const Tensor& operand, bool mean, const OptionalTensor& arg) {
  if (!arg) return (mean ? spmm<Reduce::Mean> : spmm<Reduce::Sum>)(rowptr, col, value, operand);
  check_floating("dense", operand);
  const CheckedMatrix matrix = matrix_for(rowptr, col, operand);
  const OptionalTensor weights = matrix.wide_values(value, operand);
  const OptionalTensor winners = matrix.winners(arg, operand);
  const DType dtype = wide(operand.dtype());
  const Tensor out = allocate(matrix.product_shape(operand), dtype);
  OPWHEEL_KERNEL(spmm_of_winners)(matrix.for_kernel(operand), data_of<int64_t>(*winners), dtype,
                                  data_or_null(weights), dense(operand, dtype).data(), out.data());
  return dense(out, operand.dtype());
}

Tensor spmm_transposed(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
                       const Tensor& src, int64_t columns, bool mean, const OptionalTensor& arg) {
  check_floating("src", src);
  check_rank_at_least("src", src, 2);
  check_size("columns", columns);
  const CheckedMatrix matrix(rowptr, col, columns, "columns is");
  check_shape("src", src, matrix.product_shape(src));
  const OptionalTensor weights = matrix.wide_values(value, src), winners = matrix.winners(arg, src);
  const DType dtype = arg ? wide(src.dtype()) : src.dtype();
  const Tensor out = allocate(matrix.dense_shape(src), dtype);
  OPWHEEL_KERNEL(spmm_transposed)(matrix.for_kernel(src), {mean, data_or_null<int64_t>(winners)},
                                  dtype, data_or_null(weights), dense(src, dtype).data(),
                                  out.data());
  return dense(out, src.dtype());
}

Tensor spmm_sampled(const Tensor& rowptr, const Tensor& col, const Tensor& src,
                    const Tensor& operand, bool mean, const OptionalTensor& arg) {
  check_floating("dense", operand);
  const CheckedMatrix matrix = matrix_for(rowptr, col, operand);
  check_dtype("src", src, operand.dtype());
  check_shape("src", src, matrix.product_shape(operand));
  const OptionalTensor winners = matrix.winners(arg, src);
  const DType dtype = arg ? wide(src.dtype()) : src.dtype();
  const Tensor out = allocate({matrix.entries()}, wide(dtype));
  OPWHEEL_KERNEL(spmm_sampled)(
      matrix.for_kernel(src), {mean, data_or_null<int64_t>(winners)},
      {dtype, dense(src, dtype).data(), dense(operand, dtype).data(), out.data()});
  return dense(out, src.dtype());
}

constexpr AutocastLike kLikeDense{"dense"};

#define SPMM(op) "opwheel::" op "(Tensor rowptr, Tensor col, Tensor? value, Tensor dense)"
#define GRADIENTS(weighting)                                            \
  {{"value", "_spmm_sampled(rowptr, col, grad, dense, " weighting ")"}, \
   {"dense", "_spmm_transposed(rowptr, col, value, grad, dense.size(-2), " weighting ")"}}

#define SPMM_SUMMARY(noun)                  \
  "For each row of a CSR matrix, the " noun \
  " of value[e] times dense[col[e]]. Without value the entries are 1."

constexpr void add_ops(TableLines& table) {
  table.op<spmm<Reduce::Sum>>(SPMM("spmm_sum") " -> Tensor", GRADIENTS("False, None"), kLikeDense)
      .gives("output", SPMM_SUMMARY("sum"));
  table.op<spmm<Reduce::Mean>>(SPMM("spmm_mean") " -> Tensor", GRADIENTS("True, None"), kLikeDense)
      .gives("output", SPMM_SUMMARY("mean"));
  table
      .op<spmm<Reduce::Min>>(SPMM("spmm_min") " -> (Tensor, Tensor)", GRADIENTS("False, result1"),
                             kLikeDense)
      .gives("output, arg", SPMM_SUMMARY("minimum"));
  table
      .op<spmm<Reduce::Max>>(SPMM("spmm_max") " -> (Tensor, Tensor)", GRADIENTS("False, result1"),
                             kLikeDense)
      .gives("output, arg", SPMM_SUMMARY("maximum"));

  table.op<spmm_extreme>(
      "opwheel::_spmm_extreme(Tensor rowptr, Tensor col, Tensor? value, Tensor dense, bool largest)"
      " -> Tensor",
      {{"value, dense", "unsupported"}}, kLikeDense);
  table.op<spmm_weighted>(
      "opwheel::_spmm(Tensor rowptr, Tensor col, Tensor? value, Tensor dense, bool mean, "
      "Tensor? arg) -> Tensor",
      GRADIENTS("mean, arg"));
  table.op<spmm_transposed>(
      "opwheel::_spmm_transposed(Tensor rowptr, Tensor col, Tensor? value, Tensor src, "
      "SymInt columns, bool mean, Tensor? arg) -> Tensor",
      {{"value", "_spmm_sampled(rowptr, col, src, grad, mean, arg)"},
       {"src", "_spmm(rowptr, col, value, grad, mean, arg)"}});
  table.op<spmm_sampled>(
      "opwheel::_spmm_sampled(Tensor rowptr, Tensor col, Tensor src, Tensor dense, bool mean, "
      "Tensor? arg) -> Tensor",
      {{"src", "_spmm(rowptr, col, grad, dense, mean, arg)"},
       {"dense", "_spmm_transposed(rowptr, col, grad, src, dense.size(-2), mean, arg)"}});

  // Upstream's other arguments are caches for its backward pass, which ours does not need.
  table.alias(
      "torch_sparse::spmm_sum(Tensor? row, Tensor rowptr, Tensor col, Tensor? value, "
      "Tensor? colptr, Tensor? csr2csc, Tensor mat) -> Tensor",
      "spmm_sum(rowptr, col, value, mat)");
  table.alias(
      "torch_sparse::spmm_mean(Tensor? row, Tensor rowptr, Tensor col, Tensor? value, "
      "Tensor? rowcount, Tensor? colptr, Tensor? csr2csc, Tensor mat) -> Tensor",
      "spmm_mean(rowptr, col, value, mat)");
  table.alias(
      "torch_sparse::spmm_min(Tensor rowptr, Tensor col, Tensor? value, Tensor mat)"
      " -> (Tensor, Tensor)",
      "spmm_min(rowptr, col, value, mat)");
  table.alias(
      "torch_sparse::spmm_max(Tensor rowptr, Tensor col, Tensor? value, Tensor mat)"
      " -> (Tensor, Tensor)",
      "spmm_max(rowptr, col, value, mat)");
}

}  // namespace

extern constexpr OpFile spmm_ops = op_file<add_ops>;

}  // namespace opwheel::ops

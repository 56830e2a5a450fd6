// A CSR matrix times a dense one.
//
// With the winners of a min or max fixed, the product is linear in the values and in the dense
// operand. So _spmm, _spmm_transposed and _spmm_sampled are each other's gradients, to any order.
// For that to hold of complex numbers too, the second conjugates `value` and the third `dense`.
#include "kernels/sparse/spmm.h"

#include "kernels/common/matrices.h"
#include "kernels/common/times_i.h"
#include "ops/csr.h"
#include "ops/reduction.h"
#include "ops/table_lines.h"

namespace opwheel::ops {
namespace {

class CheckedMatrix : public CheckedCsr {
 public:
  CheckedMatrix(const Tensor& rowptr, const Tensor& col, int64_t columns, std::string_view bound,
                Indices::Look look = Indices::Look::AtOnce)
      : CheckedCsr(rowptr, col, "rowptr", "col", look), columns_(columns), bound_(bound) {
    if (look == Indices::Look::AtOnce) check_columns();
  }

  void check_columns() const { col.check_below(columns_, bound_); }

  // On the CPU, for a matrix whose columns are unseen.
  void multiply_and_check(const kernels::Reduction& reduction, const Tensor& operand,
                          const void* weights) const {
    kernels::RowGroups layout = kernels::rows_of_product(for_kernel(operand), weights);
    layout.checks_rows = true;
    if (layout.ptr[0] > 0 || layout.ptr[rows()] < entries()) check_columns();
    if (!kernels::reduce_rows_if_sound(reduction, layout)) check_columns();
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
    const int64_t width = like.size(-1) * (is_complex(like.dtype()) ? 2 : 1);
    return {rowptr.data(), col.data(), rows(), columns_,
            entries(),     batches,    width,  rowptr.longest_run()};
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
  std::string_view bound_;
};

CheckedMatrix matrix_for(const Tensor& rowptr, const Tensor& col, const Tensor& dense_operand,
                         Indices::Look look = Indices::Look::AtOnce) {
  check_rank_at_least("dense", dense_operand, 2);
  return {rowptr, col, dense_operand.size(-2), "the count of rows in dense is", look};
}

// Calls `multiply(weights, out)`, which takes real weights. Complex ones take a call for each part.
template <class Multiply>
void with_weights(const OptionalTensor& weights, bool conjugate, int64_t count, void* out,
                  const Multiply& multiply) {
  if (!weights || !is_complex(weights->dtype())) return multiply(data_or_null(weights), out);
  const DType part = part_of(weights->dtype());
  const int64_t entries = weights->numel();
  const Tensor planes = allocate({2, entries}, part), other = allocate({count}, weights->dtype());
  OPWHEEL_KERNEL(transpose_each)(part, 1, entries, 2, weights->data(), planes.data());
  multiply(planes.data(), out);
  multiply(data_of<char>(planes) + entries * size_of(part), other.data());
  OPWHEEL_KERNEL(add_times_i)(part, count, out, conjugate ? -1 : 1, other.data(), out);
}

// Winners come from a min or max, which takes no complex numbers.
void check_weighted(std::string_view name, const Tensor& tensor, const OptionalTensor& arg) {
  (arg ? check_floating : check_floating_or_complex)(name, tensor);
}

template <Reduce R, bool WithArg = has_winner(R)>
auto spmm(const Tensor& rowptr, const Tensor& col, const OptionalTensor& value,
          const Tensor& operand) {
  check_reducible<R>("dense", operand);
  const bool has_product = rowptr.numel() > 1 && operand.numel() > 0;
  const bool kernel_checks = has_product && !on_cuda() && is_floating(operand.dtype());
  const CheckedMatrix matrix = matrix_for(
      rowptr, col, operand, kernel_checks ? Indices::Look::AtFirstCheck : Indices::Look::AtOnce);
  const OptionalTensor weights = matrix.wide_values(value, operand);
  const Shape shape = matrix.product_shape(operand);
  const auto multiply = [&](kernels::Reduction reduction) {
    if (kernel_checks) return matrix.multiply_and_check(reduction, operand, data_or_null(weights));
    with_weights(weights, false, product(shape, 0, shape.size()), reduction.out,
                 [&](const void* factors, void* out) {
                   reduction.out = out;
                   OPWHEEL_KERNEL(spmm)(reduction, matrix.for_kernel(operand), factors);
                 });
  };
  return run_reduction<R, WithArg>(operand, std::nullopt, shape, kernel_dtype(operand.dtype()),
                                   multiply);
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
  check_weighted("src", src, arg);
  check_rank_at_least("src", src, 2);
  check_size("columns", columns);
  const CheckedMatrix matrix(rowptr, col, columns, "columns is");
  check_shape("src", src, matrix.product_shape(src));
  const OptionalTensor weights = matrix.wide_values(value, src), winners = matrix.winners(arg, src);
  const DType dtype = arg ? wide(src.dtype()) : src.dtype();
  const Tensor out = allocate(matrix.dense_shape(src), dtype);
  const Tensor operand = dense(src, dtype);
  with_weights(weights, true, out.numel(), out.data(), [&](const void* factors, void* sums) {
    OPWHEEL_KERNEL(spmm_transposed)(matrix.for_kernel(src), {mean, data_or_null<int64_t>(winners)},
                                    part_of(dtype), factors, operand.data(), sums);
  });
  return dense(out, src.dtype());
}

Tensor spmm_sampled(const Tensor& rowptr, const Tensor& col, const Tensor& src,
                    const Tensor& operand, bool mean, const OptionalTensor& arg) {
  check_weighted("dense", operand, arg);
  const CheckedMatrix matrix = matrix_for(rowptr, col, operand);
  check_dtype("src", src, operand.dtype());
  check_shape("src", src, matrix.product_shape(operand));
  const OptionalTensor winners = matrix.winners(arg, src);
  const DType dtype = arg ? wide(src.dtype()) : src.dtype();
  const Tensor out = allocate({matrix.entries()}, wide(dtype));
  const Tensor left = dense(src, dtype), right = dense(operand, dtype);
  const DType part = part_of(dtype);
  const auto sample = [&](const Tensor& other, void* dots) {
    OPWHEEL_KERNEL(spmm_sampled)(matrix.for_kernel(src), {mean, data_or_null<int64_t>(winners)},
                                 {part, left.data(), other.data(), dots});
  };
  if (!is_complex(dtype)) {
    sample(right, out.data());
    return dense(out, src.dtype());
  }
  // The parts of a times conj(b) are the real dot products of a with b, and with i times b.
  const Tensor planes = allocate({2, out.numel()}, part), turned = allocate(right.shape(), dtype);
  OPWHEEL_KERNEL(add_times_i)(part, right.numel(), nullptr, 1, right.data(), turned.data());
  sample(right, planes.data());
  sample(turned, data_of<char>(planes) + out.numel() * size_of(part));
  OPWHEEL_KERNEL(transpose_each)(part, 1, 2, out.numel(), planes.data(), out.data());
  return out;
}

constexpr AutocastLike kLikeDense{"dense"};

#define SPMM(op) "opwheel::" op "(Tensor rowptr, Tensor col, Tensor? value, Tensor dense)"
#define GRADIENTS(weighting)                                            \
  {{"value", "_spmm_sampled(rowptr, col, grad, dense, " weighting ")"}, \
   {"dense", "_spmm_transposed(rowptr, col, value, grad, dense.size(-2), " weighting ")"}}

#define TANGENTS(arg)                                                          \
  tangent("value", "_spmm(rowptr, col, value.tangent, dense, False, " arg ")") \
      .tangent("dense", "_spmm(rowptr, col, value, dense.tangent, False, " arg ")")
#define WINNERS_ANEW \
  "spmm_max(rowptr, col, value, dense)[1] if largest else spmm_min(rowptr, col, value, dense)[1]"

#define SPMM_SUMMARY(noun)                  \
  "For each row of a CSR matrix, the " noun \
  " of value[e] times dense[col[e]]. Without value the entries are 1."

constexpr void add_ops(TableLines& table) {
  table.op<spmm<Reduce::Sum>>(SPMM("spmm_sum") " -> Tensor", GRADIENTS("False, None"), kLikeDense)
      .linear_in("value")
      .linear_in("dense")
      .gives("output", SPMM_SUMMARY("sum"));
  table.op<spmm<Reduce::Mean>>(SPMM("spmm_mean") " -> Tensor", GRADIENTS("True, None"), kLikeDense)
      .linear_in("value")
      .linear_in("dense")
      .gives("output", SPMM_SUMMARY("mean"));
  table
      .op<spmm<Reduce::Min>>(SPMM("spmm_min") " -> (Tensor, Tensor)", GRADIENTS("False, result1"),
                             kLikeDense)
      .TANGENTS("result1")
      .gives("output, arg", SPMM_SUMMARY("minimum"));
  table
      .op<spmm<Reduce::Max>>(SPMM("spmm_max") " -> (Tensor, Tensor)", GRADIENTS("False, result1"),
                             kLikeDense)
      .TANGENTS("result1")
      .gives("output, arg", SPMM_SUMMARY("maximum"));

  table
      .op<spmm_extreme>(
          "opwheel::_spmm_extreme(Tensor rowptr, Tensor col, Tensor? value, Tensor dense, "
          "bool largest) -> Tensor",
          GRADIENTS("False, " WINNERS_ANEW), kLikeDense)
      .TANGENTS(WINNERS_ANEW);
  table
      .op<spmm_weighted>(
          "opwheel::_spmm(Tensor rowptr, Tensor col, Tensor? value, Tensor dense, bool mean, "
          "Tensor? arg) -> Tensor",
          GRADIENTS("mean, arg"))
      .linear_in("value")
      .linear_in("dense");
  table
      .op<spmm_transposed>(
          "opwheel::_spmm_transposed(Tensor rowptr, Tensor col, Tensor? value, Tensor src, "
          "SymInt columns, bool mean, Tensor? arg) -> Tensor",
          {{"value", "_spmm_sampled(rowptr, col, src, grad, mean, arg)"},
           {"src", "_spmm(rowptr, col, value, grad, mean, arg)"}})
      .linear_in("value")
      .linear_in("src");
  table
      .op<spmm_sampled>(
          "opwheel::_spmm_sampled(Tensor rowptr, Tensor col, Tensor src, Tensor dense, bool mean, "
          "Tensor? arg) -> Tensor",
          {{"src", "_spmm(rowptr, col, grad, dense, mean, arg)"},
           {"dense", "_spmm_transposed(rowptr, col, grad, src, dense.size(-2), mean, arg)"}})
      .linear_in("src")
      .linear_in("dense");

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

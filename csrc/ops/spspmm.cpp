#include "kernels/sparse/spspmm.h"

#include "ops/checks.h"
#include "ops/table.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

struct CsrNames {
  std::string_view rowptr, col, value;
};
constexpr CsrNames kA{"rowptr_a", "col_a", "value_a"}, kB{"rowptr_b", "col_b", "value_b"};

class CheckedCsr {
 public:
  CheckedCsr(const CsrNames& names, const Tensor& rowptr, const Tensor& col,
             const OptionalTensor& value, DType dtype)
      : rowptr_(names.rowptr, rowptr), col_(names.col, col) {
    rowptr_.check_pointers(col_.count(), text("the size of ", names.col, " is"));
    if (!value) return;
    check_real(names.value, *value);
    check_dtype(names.value, *value, dtype);
    check_shape(names.value, *value, col.shape());
    value_ = dense(*value, wide(dtype));
  }

  int64_t rows() const { return rowptr_.count() - 1; }
  const Indices& col() const { return col_; }
  kernels::Csr for_kernel() const {
    return {rows(), col_.count(), rowptr_.data(), col_.data(), data_or_null(value_)};
  }

 private:
  Indices rowptr_, col_;
  OptionalTensor value_;
};

constexpr std::string_view kInnerSize = "the count of rows in rowptr_b is";

// Missing values stand for ones, and if both are missing so are the product's.
std::tuple<Tensor, Tensor, OptionalTensor> spspmm_sum(const Tensor& rowptr_a, const Tensor& col_a,
                                                      const OptionalTensor& value_a,
                                                      const Tensor& rowptr_b, const Tensor& col_b,
                                                      const OptionalTensor& value_b,
                                                      int64_t columns) {
  const DType dtype = value_a ? value_a->dtype() : value_b ? value_b->dtype() : DType::Int64;
  const CheckedCsr a(kA, rowptr_a, col_a, value_a, dtype), b(kB, rowptr_b, col_b, value_b, dtype);
  a.col().check_below(b.rows(), kInnerSize);
  check_size("columns", columns);
  b.col().check_below(columns, "columns is");

  const Tensor rowptr = allocate({a.rows() + 1}, DType::Int64);
  OptionalTensor col, value;
  kernels::spspmm(wide(dtype), a.for_kernel(), b.for_kernel(), columns,
                  static_cast<int64_t*>(rowptr.data()), [&](int64_t entries) {
                    col = allocate({entries}, DType::Int64);
                    value = allocate_if(value_a || value_b, {entries}, wide(dtype));
                    return kernels::CsrEntries{static_cast<int64_t*>(col->data()),
                                               data_or_null(value)};
                  });
  return {rowptr, *col, dense(value, dtype)};
}

std::tuple<OptionalTensor, OptionalTensor> spspmm_sum_backward(
    const Tensor& out_grad, const Tensor& rowptr, const Tensor& col, const Tensor& rowptr_a,
    const Tensor& col_a, const OptionalTensor& value_a, const Tensor& rowptr_b, const Tensor& col_b,
    const OptionalTensor& value_b, bool for_a, bool for_b) {
  check_floating("out_grad", out_grad);
  const DType dtype = out_grad.dtype();
  const CheckedCsr a(kA, rowptr_a, col_a, value_a, dtype), b(kB, rowptr_b, col_b, value_b, dtype);
  a.col().check_below(b.rows(), kInnerSize);
  const CheckedCsr grad({"rowptr", "col", "out_grad"}, rowptr, col, out_grad, dtype);
  check_shape("rowptr", rowptr, rowptr_a.shape());

  const OptionalTensor a_grad = allocate_if(for_a, col_a.shape(), wide(dtype)),
                       b_grad = allocate_if(for_b, col_b.shape(), wide(dtype));
  kernels::spspmm_backward(wide(dtype), a.for_kernel(), b.for_kernel(), grad.for_kernel(),
                           data_or_null(a_grad), data_or_null(b_grad));
  return {dense(a_grad, dtype), dense(b_grad, dtype)};
}

}  // namespace

#define DECLARED_FACTORS \
  "Tensor rowptr_a, Tensor col_a, Tensor? value_a, Tensor rowptr_b, Tensor col_b, Tensor? value_b"
#define FACTORS "rowptr_a, col_a, value_a, rowptr_b, col_b, value_b"
#define SIGNATURE "(" DECLARED_FACTORS ", SymInt columns) -> (Tensor, Tensor, Tensor?)"

void add_spspmm_ops(Table& table) {
  table.op<spspmm_sum>("opwheel::spspmm_sum" SIGNATURE,
                       {{"value_a, value_b", "_spspmm_sum_backward(grad, result0, result1, " FACTORS
                                             ", value_a.needs_grad, value_b.needs_grad)"}},
                       AutocastLike{"value_a"});
  table.op<spspmm_sum_backward>(
      "opwheel::_spspmm_sum_backward(Tensor out_grad, Tensor rowptr, Tensor col, " DECLARED_FACTORS
      ", bool for_a, bool for_b) -> (Tensor?, Tensor?)",
      {{"out_grad, value_a, value_b", "unsupported"}});

  table.alias("torch_sparse::spspmm_sum" SIGNATURE, "spspmm_sum(" FACTORS ", columns)");
}

}  // namespace opwheel::ops

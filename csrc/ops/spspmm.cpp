#include "kernels/sparse/spspmm.h"

#include <exception>

#include "kernels/sparse/structure.h"
#include "ops/csr.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

struct CsrNames {
  std::string_view rowptr, col, value;
};
constexpr CsrNames kA{"rowptr_a", "col_a", "value_a"}, kB{"rowptr_b", "col_b", "value_b"};

class CheckedOperand : public CheckedCsr {
 public:
  CheckedOperand(const CsrNames& names, const Tensor& rowptr, const Tensor& col,
                 const OptionalTensor& value, DType dtype)
      : CheckedCsr(rowptr, col, names.rowptr, names.col) {
    if (!value) return;
    check_real(names.value, *value);
    check_dtype(names.value, *value, dtype);
    check_shape(names.value, *value, col.shape());
    value_ = dense(*value, wide(dtype));
  }

  kernels::Csr for_kernel() const {
    return {rows(), entries(), rowptr.data(), col.data(), data_or_null(value_)};
  }

 private:
  OptionalTensor value_;
};

// Allocated from within the kernel, once that has counted them.
class ProductEntries {
 public:
  ProductEntries(DType dtype, bool has_values) : dtype_(dtype), has_values_(has_values) {}

  kernels::EntryAllocator allocator() {
    return {[](void* self, int64_t count) {
              return static_cast<ProductEntries*>(self)->try_allocate(count);
            },
            this};
  }

  // Throws what the allocation could not.
  std::pair<Tensor, OptionalTensor> tensors() const {
    if (failure_) std::rethrow_exception(failure_);
    return {*col_, value_};
  }

 private:
  kernels::CsrEntries try_allocate(int64_t count) noexcept try {
    col_ = allocate({count}, DType::Int64);
    value_ = allocate_if(has_values_, {count}, dtype_);
    return {data_of<int64_t>(*col_), data_or_null(value_)};
  } catch (...) {
    failure_ = std::current_exception();
    return {nullptr, nullptr};
  }

  DType dtype_;
  bool has_values_;
  OptionalTensor col_, value_;
  std::exception_ptr failure_;
};

constexpr std::string_view kInnerSize = "the count of rows in rowptr_b is";

// Missing values stand for ones, and if both are missing so are the product's.
std::tuple<Tensor, Tensor, OptionalTensor> spspmm_sum(const Tensor& rowptr_a, const Tensor& col_a,
                                                      const OptionalTensor& value_a,
                                                      const Tensor& rowptr_b, const Tensor& col_b,
                                                      const OptionalTensor& value_b,
                                                      int64_t columns) {
  const DType dtype = value_a ? value_a->dtype() : value_b ? value_b->dtype() : DType::Int64;
  const CheckedOperand a(kA, rowptr_a, col_a, value_a, dtype),
      b(kB, rowptr_b, col_b, value_b, dtype);
  a.col.check_below(b.rows(), kInnerSize);
  check_size("columns", columns);
  b.col.check_below(columns, "columns is");

  const Tensor rowptr = allocate({a.rows() + 1}, DType::Int64);
  ProductEntries entries(wide(dtype), value_a || value_b);
  OPWHEEL_KERNEL(spspmm)(wide(dtype), a.for_kernel(), b.for_kernel(), columns,
                         data_of<int64_t>(rowptr), entries.allocator());
  const auto [col, value] = entries.tensors();
  return {rowptr, col, dense(value, dtype)};
}

// torch.jit.trace takes no optional result, so here missing values are an empty tensor.
std::tuple<Tensor, Tensor, Tensor> spspmm_sum_for_traces(
    const Tensor& rowptr_a, const Tensor& col_a, const OptionalTensor& value_a,
    const Tensor& rowptr_b, const Tensor& col_b, const OptionalTensor& value_b, int64_t columns) {
  const auto [rowptr, col, value] =
      spspmm_sum(rowptr_a, col_a, value_a, rowptr_b, col_b, value_b, columns);
  return {rowptr, col, value ? *value : allocate({0}, DType::Int64)};
}

// The kernel finds an entry of the product by bisection.
void check_columns_rise(const CheckedCsr& product) {
  const int64_t entry = OPWHEEL_KERNEL(first_unsorted_entry)(product.rowptr.data(), product.rows(),
                                                             product.col.data(), product.entries());
  if (entry < 0) return;
  const Tensor copy = on_host(product.col.tensor());
  const int64_t* col = data_of<int64_t>(copy);
  fail("col must rise within each row, but goes from ", col[entry - 1], " to ", col[entry],
       " at position ", entry);
}

std::tuple<OptionalTensor, OptionalTensor> spspmm_sum_backward(
    const Tensor& out_grad, const Tensor& rowptr, const Tensor& col, const Tensor& rowptr_a,
    const Tensor& col_a, const OptionalTensor& value_a, const Tensor& rowptr_b, const Tensor& col_b,
    const OptionalTensor& value_b, bool for_a, bool for_b) {
  check_floating("out_grad", out_grad);
  const DType dtype = out_grad.dtype();
  const CheckedOperand a(kA, rowptr_a, col_a, value_a, dtype),
      b(kB, rowptr_b, col_b, value_b, dtype);
  a.col.check_below(b.rows(), kInnerSize);
  const CheckedOperand grad({"rowptr", "col", "out_grad"}, rowptr, col, out_grad, dtype);
  check_shape("rowptr", rowptr, rowptr_a.shape());
  check_columns_rise(grad);

  const OptionalTensor a_grad = allocate_if(for_a, col_a.shape(), wide(dtype)),
                       b_grad = allocate_if(for_b, col_b.shape(), wide(dtype));
  OPWHEEL_KERNEL(spspmm_backward)(wide(dtype), a.for_kernel(), b.for_kernel(), grad.for_kernel(),
                                  data_or_null(a_grad), data_or_null(b_grad));
  return {dense(a_grad, dtype), dense(b_grad, dtype)};
}

#define DECLARED_FACTORS \
  "Tensor rowptr_a, Tensor col_a, Tensor? value_a, Tensor rowptr_b, Tensor col_b, Tensor? value_b"
#define FACTORS "rowptr_a, col_a, value_a, rowptr_b, col_b, value_b"
#define SIGNATURE "(" DECLARED_FACTORS ", SymInt columns) -> (Tensor, Tensor, Tensor?)"

constexpr void add_ops(TableLines& table) {
  constexpr GradientText kGradients = {"value_a, value_b",
                                       "_spspmm_sum_backward(grad2, result0, result1, " FACTORS
                                       ", value_a.needs_grad, value_b.needs_grad)"};
  table.op<spspmm_sum>("opwheel::spspmm_sum" SIGNATURE, {kGradients}, AutocastLike{"value_a"})
      .gives("rowptr, col, value",
             "The product of two CSR matrices, of which the second has that many columns. It has a "
             "value only if one of them has.");
  table.op<spspmm_sum_for_traces>("opwheel::_spspmm_sum(" DECLARED_FACTORS
                                  ", SymInt columns) -> (Tensor, Tensor, Tensor)",
                                  {kGradients}, AutocastLike{"value_a"});
  table.op<spspmm_sum_backward>(
      "opwheel::_spspmm_sum_backward(Tensor out_grad, Tensor rowptr, Tensor col, " DECLARED_FACTORS
      ", bool for_a, bool for_b) -> (Tensor?, Tensor?)",
      {{"out_grad, value_a, value_b", "unsupported"}});

  table.alias("torch_sparse::spspmm_sum" SIGNATURE, "spspmm_sum(" FACTORS ", columns)");
}

}  // namespace

extern constexpr OpFile spspmm_ops = op_file<add_ops>;

}  // namespace opwheel::ops

// The structure of sparse matrices: ind2ptr, ptr2ind and non_diag_mask.
#include "kernels/sparse/structure.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

Tensor ind2ptr(const Tensor& ind, int64_t size) {
  check_size("size", size);
  const Indices index("ind", ind);
  index.check_below(size, "size is");
  index.check_sorted();
  const Tensor ptr = allocate({size + 1}, DType::Int64);
  OPWHEEL_KERNEL(pointers_from_sorted)(index.data(), index.count(), size, data_of<int64_t>(ptr));
  return ptr;
}

Tensor ptr2ind(const Tensor& ptr, int64_t count) {
  check_size("count", count);
  const Indices pointers("ptr", ptr);
  pointers.check_pointers(count, "count is");
  if (!OPWHEEL_KERNEL(pointers_span)(pointers.data(), pointers.count() - 1, count)) {
    const Tensor copy = on_host(pointers.tensor());
    fail("ptr must run from 0 to count, which is ", count, ", but runs from ",
         *data_of<int64_t>(copy), " to ", pointers.highest());
  }
  const Tensor ind = allocate({count}, DType::Int64);
  OPWHEEL_KERNEL(index_from_pointers)(pointers.data(), pointers.count() - 1, count,
                                      data_of<int64_t>(ind));
  return ind;
}

Tensor non_diag_mask(const Tensor& row, const Tensor& col, int64_t rows, int64_t columns,
                     int64_t offset) {
  check_size("rows", rows);
  check_size("columns", columns);
  const Indices row_of("row", row), column_of("col", col);
  check_shape("col", col, row.shape());
  row_of.check_below(rows, "rows is");
  row_of.check_sorted();
  column_of.check_below(columns, "columns is");

  const kernels::Diagonal diagonal = kernels::diagonal_of(rows, columns, offset);
  const Tensor mask = allocate({row_of.count() + diagonal.length}, DType::Bool);
  const int64_t misplaced = OPWHEEL_KERNEL(mark_off_diagonal)(
      row_of.data(), column_of.data(), row_of.count(), diagonal, data_of<bool>(mask));
  if (misplaced >= 0) {
    const Tensor copy = on_host(column_of.tensor());
    const int64_t* values = data_of<int64_t>(copy);
    fail("col must be sorted within each row, but falls from ", values[misplaced - 1], " to ",
         values[misplaced], " at position ", misplaced);
  }
  return mask;
}

constexpr void add_ops(TableLines& table) {
  table.op<ind2ptr>("opwheel::ind2ptr(Tensor ind, SymInt size) -> Tensor")
      .gives("ptr", "The size + 1 CSR pointers of sorted row indices.");
  table.op<ptr2ind>("opwheel::ptr2ind(Tensor ptr, SymInt count) -> Tensor")
      .gives("ind", "The row of each of a CSR matrix's count entries.");
  table
      .op<non_diag_mask>(
          "opwheel::non_diag_mask(Tensor row, Tensor col, SymInt rows, SymInt columns, int "
          "offset=0)"
          " -> Tensor")
      .gives("mask", "Where a matrix's entries land once a whole diagonal is merged in.");

  table.alias("torch_sparse::ind2ptr(Tensor ind, SymInt M) -> Tensor", "ind2ptr(ind, M)");
  table.alias("torch_sparse::ptr2ind(Tensor ptr, SymInt E) -> Tensor", "ptr2ind(ptr, E)");
  table.alias(
      "torch_sparse::non_diag_mask(Tensor row, Tensor col, SymInt M, SymInt N, int k) -> Tensor",
      "non_diag_mask(row, col, M, N, k)");
}

}  // namespace

extern constexpr OpFile structure_ops = op_file<add_ops>;

}  // namespace opwheel::ops

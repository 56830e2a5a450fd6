#include "ops/cells.h"

#include <algorithm>
#include <cmath>

namespace opwheel::ops {
namespace {

int64_t count_of_cells(const Tensor& cell) {
  check_real("cell", cell);
  const Shape shape = cell.shape();
  if (shape.size() == 2 && shape[0] % 3 == 0 && shape[1] == 3) return shape[0] / 3;
  if (shape.size() == 3 && shape[1] == 3 && shape[2] == 3) return shape[0];
  fail("cell must have shape [3, 3], [B, 3, 3] or [3 * B, 3], but has shape ", shape);
}

int64_t count_of_flags(const Tensor& pbc) {
  if (!is_integral(pbc.dtype())) fail("pbc must be bool or of integers, but is ", pbc.dtype());
  const Shape shape = pbc.shape();
  if (shape == Shape{3}) return 1;
  if (shape.size() == 2 && shape[1] == 3) return shape[0];
  fail("pbc must have shape [3] or [B, 3], but has shape ", shape);
}

void check_covers(std::string_view name, const Tensor& tensor, int64_t count,
                  const CheckedClouds& structures, bool has_batch) {
  if (count == 1 || structures.can_span(count)) return;
  fail(name, " has shape ", tensor.shape(), ", and so is for ", count, " structures, but ",
       has_batch ? text("batch holds ", structures.span() - 1) : "there is no batch");
}

// On the host, as float64.
Tensor checked_vectors(const Tensor& cell) {
  const Tensor vectors = dense(on_host(cell), DType::Float64);
  const double largest = is_floating(cell.dtype()) ? kernels::kLargestLength : 0x1p52;
  const double* values = data_of<double>(vectors);
  for (int64_t i = 0, count = vectors.numel(); i < count; ++i) {
    if (std::abs(values[i]) <= largest) continue;
    fail("cell must be ", std::isfinite(values[i]) ? text("within ", largest) : "finite",
         ", but holds ", values[i], " in row ", i / 3 % 3, " of cell ", i / 9);
  }
  return vectors;
}

// On the host, as int64.
Tensor checked_flags(const Tensor& pbc) {
  const Tensor flags = dense(on_host(pbc), DType::Int64);
  const int64_t *first = data_of<int64_t>(flags), *last = first + flags.numel();
  const int64_t* bad = std::find_if(first, last, [](int64_t flag) { return flag & ~int64_t{1}; });
  if (bad != last) fail("pbc must hold 0 or 1, but holds ", *bad, " at position ", bad - first);
  return flags;
}

[[noreturn]] void fail_as_singular(int64_t index, const kernels::Rows& cell,
                                   const bool* is_periodic) {
  std::string vectors;
  for (int k = 0; k < 3; ++k) {
    if (!is_periodic[k]) continue;
    vectors +=
        text(vectors.empty() ? "[" : ", [", cell[k][0], ", ", cell[k][1], ", ", cell[k][2], "]");
  }
  fail("cell is singular for structure ", index, ", or too nearly so for its dtype: its periodic ",
       "vectors are ", vectors, ". An axis that pbc does not mark needs none");
}

}  // namespace

std::vector<kernels::Lattice> checked_lattices(const Tensor& cell, const OptionalTensor& pbc,
                                               const CheckedClouds& structures, bool has_batch) {
  const int64_t cells = count_of_cells(cell), flag_rows = pbc ? count_of_flags(*pbc) : 1;
  check_covers("cell", cell, cells, structures, has_batch);
  if (pbc) check_covers("pbc", *pbc, flag_rows, structures, has_batch);
  if (cells != 1 && flag_rows != 1 && cells != flag_rows)
    fail("pbc has shape ", pbc->shape(), ", but cell is for ", cells, " structures");
  const Tensor vectors = checked_vectors(cell);
  const OptionalTensor flags = pbc ? OptionalTensor(checked_flags(*pbc)) : std::nullopt;
  const kernels::Rows* all_rows = data_of<kernels::Rows>(vectors);
  const int64_t* all_flags = data_or_null<int64_t>(flags);
  const double precision = coordinate_dtype(cell) == DType::Float32 ? 0x1p-23 : 0x1p-52;

  const kernels::Clouds clouds = structures.for_kernel();
  if (clouds.ptr[clouds.count] == 0) return {};
  std::vector<kernels::Lattice> lattices(cells == 1 && flag_rows == 1 ? 1 : clouds.count);
  for (size_t i = 0; i < lattices.size(); ++i) {
    const int64_t label = structures.label(i);
    const kernels::Rows& rows = all_rows[cells == 1 ? 0 : label];
    bool is_periodic[3];
    for (int k = 0; k < 3; ++k) {
      is_periodic[k] = !pbc || all_flags[(flag_rows == 1 ? 0 : 3 * label) + k];
    }
    if (!kernels::make_lattice(rows, is_periodic, precision, lattices[i]))
      fail_as_singular(label, rows, is_periodic);
  }
  return lattices;
}

}  // namespace opwheel::ops

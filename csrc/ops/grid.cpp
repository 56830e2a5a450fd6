#include "kernels/points/grid.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

OptionalTensor one_per_dim(std::string_view name, const OptionalTensor& given, int64_t dims) {
  if (!given) return {};
  check_real(name, *given);
  if (given->numel() != dims) {
    fail(name, " has shape ", given->shape(), ", but the points have ", dims, " coordinates");
  }
  return dense(*given, is_integral(given->dtype()) ? DType::Int64 : DType::Float64);
}

kernels::PerAxis for_kernel(const OptionalTensor& values) {
  return {data_or_null(values), values && values->dtype() == DType::Int64};
}

void check_coordinates(std::string_view name, const OptionalTensor& values) {
  if (values && is_floating(values->dtype())) check_finite(name, *values);
}

void check_sides(const Tensor& size) {
  if (OPWHEEL_KERNEL(all_positive)(data_of<double>(size), size.numel())) return;
  const Tensor sides = on_host(size);
  for (int64_t dim = 0; dim < size.numel(); ++dim) {
    const double side = data_of<double>(sides)[dim];
    if (!(side > 0)) fail("size must be positive, but holds ", side, " at position ", dim);
  }
}

kernels::Rounding rounding_for(DType coordinate, DType start, DType size) {
  const bool is_double = coordinate == DType::Float64 || start == DType::Float64;
  const bool is_exact = is_integral(coordinate) && is_integral(start);
  const bool quotient = !is_double && size != DType::Float64;
  return {quotient || !(is_double || is_exact), quotient, is_integral(coordinate)};
}

Tensor grid_cluster(const Tensor& pos, const Tensor& size, const OptionalTensor& start,
                    const OptionalTensor& end) {
  check_real("pos", pos);
  check_rank_at_least("pos", pos, 1);
  const int64_t dims = product(pos.shape(), 1, pos.dim());
  const OptionalTensor sizes = one_per_dim("size", size, dims);
  const OptionalTensor starts = one_per_dim("start", start, dims),
                       ends = one_per_dim("end", end, dims);
  check_sides(dense(*sizes, DType::Float64));
  check_coordinates("start", starts);
  check_coordinates("end", ends);
  const Tensor points = dense(pos, wide(pos.dtype()));
  check_coordinates("pos", points);

  const DType origin = start.value_or(pos).dtype();
  const kernels::Grid grid{points.dtype(),
                           pos.size(0),
                           dims,
                           points.data(),
                           for_kernel(sizes),
                           for_kernel(starts),
                           for_kernel(ends),
                           rounding_for(pos.dtype(), origin, size.dtype()),
                           rounding_for(end.value_or(pos).dtype(), origin, size.dtype())};
  const Tensor out = allocate({pos.size(0)}, DType::Int64);
  if (!OPWHEEL_KERNEL(number_voxels)(grid, data_of<int64_t>(out))) {
    fail("size is too small for the extent of pos: int64 cannot number the voxels");
  }
  return out;
}

constexpr void add_ops(TableLines& table) {
  table
      .op<grid_cluster>(
          "opwheel::grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None)"
          " -> Tensor")
      .gives("voxel", "The number of the voxel of that size that each point lies in.");

  table.aliases(
      {"torch_cluster::grid(Tensor pos, Tensor size, Tensor? start, Tensor? end) -> Tensor",
       "pyg::grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None) -> "
       "Tensor"},
      "grid_cluster(pos, size, start, end)");
}

}  // namespace

extern constexpr OpFile grid_ops = op_file<add_ops>;

}  // namespace opwheel::ops

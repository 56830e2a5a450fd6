#include "kernels/common/high_product.h"
#include "kernels/cuda/check.cuh"
#include "kernels/points/bounds.cuh"
#include "kernels/points/grid.h"

namespace opwheel::kernels::cuda {
namespace {

// These two give false on overflow.
__device__ bool multiply(int64_t a, int64_t b, int64_t& product) {
  const uint64_t x = a, y = b;
  const uint64_t high = high_product(x, y) - (a < 0 ? y : 0) - (b < 0 ? x : 0);
  product = static_cast<int64_t>(x * y);
  return static_cast<int64_t>(high) == (product < 0 ? -1 : 0);
}

__device__ bool add(int64_t a, int64_t b, int64_t& sum) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return (a < 0) != (b < 0) || (sum < 0) == (a < 0);
}

__global__ void find_non_positive(const double* values, int64_t count, int* failed) {
  for (const int64_t i : each_thread(count)) {
    if (!(values[i] > 0)) *failed = 1;
  }
}

struct Axis {
  Number start, size;
  int64_t step;  // from a voxel's number to its neighbour's
};

// On one thread, since each step follows from the one before.
__global__ void lay_out_axes(Grid grid, const Interval<Number>* bounds, Axis* axes, int* failed) {
  for (int64_t dim = 0, step = 1, last_cell = 0; dim < grid.dims; ++dim) {
    const Number start = grid.start.values ? grid.start[dim] : bounds[dim].low;
    const Number end = grid.end.values ? grid.end[dim] : bounds[dim].high;
    axes[dim] = {start, grid.size[dim], step};
    if (dim + 1 == grid.dims) break;
    if (!cell_of(end, start, grid.size[dim], grid.of_end, last_cell) ||
        !multiply(step, last_cell + 1, step))
      *failed = 1;
  }
}

template <class T>
__global__ void number_points(Grid grid, const Axis* axes, int64_t* out, int* failed) {
  for (const int64_t i : each_thread(grid.count)) {
    const T* point = static_cast<const T*>(grid.points) + i * grid.dims;
    int64_t number = 0;
    bool fits = true;
    for (int64_t dim = 0, cell = 0; dim < grid.dims; ++dim) {
      fits &= cell_of(number_of(point[dim]), axes[dim].start, axes[dim].size, grid.of_points, cell);
      fits &= multiply(cell, axes[dim].step, cell);
      fits &= add(number, cell, number);
    }
    out[i] = number;
    if (!fits) *failed = 1;
  }
}

}  // namespace

bool all_positive(const double* values, int64_t count) {
  const Check check;
  launch_threads(find_non_positive, count, values, count, check.failed());
  return check.passed();
}
OPWHEEL_CUDA_TWIN(all_positive);

bool number_voxels(const Grid& grid, int64_t* out) {
  if (grid.count == 0) return true;
  Scratch<Interval<Number>> bounds;
  if (!grid.start.values || !grid.end.values)
    bounds = bounds_of(grid.dtype, grid.points, grid.count, grid.dims);
  const Scratch<Axis> axes(grid.dims);
  const Check check;
  launch_blocks(lay_out_axes, 1, 1, grid, bounds.get(), axes.get(), check.failed());
  visit_wide(grid.dtype, [&](auto element) {
    launch_threads(number_points<decltype(element)>, grid.count, grid, axes.get(), out,
                   check.failed());
  });
  return check.passed();
}
OPWHEEL_CUDA_TWIN(number_voxels);

}  // namespace opwheel::kernels::cuda

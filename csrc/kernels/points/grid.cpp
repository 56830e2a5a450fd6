#include "kernels/points/grid.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

template <class T>
struct Bounds {
  std::vector<T> low, high;
};

template <class T>
Bounds<T> bounds_of(const Grid& grid, const T* points) {
  const int64_t dims = grid.dims;
  Bounds<T> bounds{{points, points + dims}, {points, points + dims}};
  std::mutex mutex;
  parallel_for(grid.start.values && grid.end.values ? 0 : grid.count, dims,
               [&](int64_t first, int64_t last) {
                 for (int64_t dim = 0; dim < dims; ++dim) {
                   T low = points[dim], high = low;
                   for (int64_t i = first; i < last; ++i) {
                     low = std::min(low, points[i * dims + dim]);
                     high = std::max(high, points[i * dims + dim]);
                   }
                   const std::lock_guard<std::mutex> lock(mutex);
                   bounds.low[dim] = std::min(bounds.low[dim], low);
                   bounds.high[dim] = std::max(bounds.high[dim], high);
                 }
               });
  return bounds;
}

struct Axis {
  Number start, size;
  int64_t step;  // from a voxel's number to its neighbour's
};

// `find_cell` is cell_of or a shortcut of it. Gives false if that fails, or on overflow.
template <auto find_cell, class T>
inline bool number_point(const T* point, const std::vector<Axis>& axes, Rounding rounding,
                         int64_t& out) {
  int64_t number = 0;
  for (const Axis& axis : axes) {
    int64_t cell = 0;
    if (!find_cell(number_of(*point++), axis.start, axis.size, rounding, cell) ||
        __builtin_mul_overflow(cell, axis.step, &cell) ||
        __builtin_add_overflow(number, cell, &number))
      return false;
  }
  out = number;
  return true;
}

template <class T>
bool number_all(const Grid& grid, const T* points, int64_t* out) {
  const Bounds<T> bounds = bounds_of(grid, points);
  std::vector<Axis> axes(grid.dims);
  for (int64_t dim = 0, step = 1, last_cell = 0; dim < grid.dims; ++dim) {
    const Number start = grid.start.values ? grid.start[dim] : number_of(bounds.low[dim]);
    const Number end = grid.end.values ? grid.end[dim] : number_of(bounds.high[dim]);
    axes[dim] = {start, grid.size[dim], step};
    if (dim + 1 == grid.dims) break;
    if (!cell_of(end, start, grid.size[dim], grid.of_end, last_cell) ||
        __builtin_mul_overflow(step, last_cell + 1, &step))
      return false;
  }
  std::atomic<bool> all_fit{true};
  parallel_for(grid.count, 4 * grid.dims, [&](int64_t begin, int64_t end) {
    const Rounding rounding{grid.of_points.difference, grid.of_points.quotient,
                            std::is_integral_v<T>};
    for (int64_t i = begin; i < end; ++i) {
      const T* point = points + i * axes.size();
      if (number_point<rounded_cell_of>(point, axes, rounding, out[i])) continue;
      if (!number_point<cell_of>(point, axes, rounding, out[i])) all_fit = false;
    }
  });
  return all_fit;
}

}  // namespace

bool all_positive(const double* values, int64_t count) {
  return std::all_of(values, values + count, [](double value) { return value > 0; });
}

bool number_voxels(const Grid& grid, int64_t* out) {
  if (grid.count == 0) return true;
  bool all_fit = true;
  visit_wide(grid.dtype, [&](auto element) {
    all_fit = number_all(grid, static_cast<const decltype(element)*>(grid.points), out);
  });
  return all_fit;
}

}  // namespace opwheel::kernels

#include "kernels/points/grid.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "kernels/common/parallel.h"

namespace opwheel::kernels {
namespace {

struct Bounds {
  std::vector<double> low, high;
};

template <class T>
Bounds bounds_of(const Grid& grid, const T* points) {
  const double *start = grid.start, *end = grid.end;
  const int64_t dims = grid.dims;
  Bounds bounds{{points, points + dims}, {points, points + dims}};
  std::mutex mutex;
  parallel_for(start && end ? 0 : grid.count, dims, [&](int64_t first, int64_t last) {
    for (int64_t dim = 0; dim < dims; ++dim) {
      T low = points[dim], high = low;
      for (int64_t i = first; i < last; ++i) {
        low = std::min(low, points[i * dims + dim]);
        high = std::max(high, points[i * dims + dim]);
      }
      const std::lock_guard<std::mutex> lock(mutex);
      bounds.low[dim] = std::min<double>(bounds.low[dim], low);
      bounds.high[dim] = std::max<double>(bounds.high[dim], high);
    }
  });
  if (start) bounds.low.assign(start, start + dims);
  if (end) bounds.high.assign(end, end + dims);
  return bounds;
}

template <class T>
bool number_all(const Grid& grid, const T* points, int64_t* out) {
  const Bounds bounds = bounds_of(grid, points);
  const auto cell_at = [&](double coordinate, Rounding rounding, int64_t dim, int64_t& cell) {
    return cell_of(coordinate - bounds.low[dim], grid.size[dim], rounding, cell);
  };

  std::vector<int64_t> steps(grid.dims, 1);
  for (int64_t dim = 0, last_cell = 0; dim + 1 < grid.dims; ++dim) {
    if (!cell_at(bounds.high[dim], grid.of_end, dim, last_cell) ||
        __builtin_mul_overflow(steps[dim], last_cell + 1, &steps[dim + 1]))
      return false;
  }
  std::atomic<bool> all_fit{true};
  parallel_for(grid.count, 4 * grid.dims, [&](int64_t begin, int64_t end) {
    bool fits = true;
    for (int64_t i = begin; i < end; ++i) {
      int64_t number = 0;
      for (int64_t dim = 0, cell = 0; dim < grid.dims; ++dim) {
        fits &= cell_at(points[i * grid.dims + dim], grid.of_points, dim, cell);
        fits &= !__builtin_mul_overflow(cell, steps[dim], &cell);
        fits &= !__builtin_add_overflow(number, cell, &number);
      }
      out[i] = number;
    }
    if (!fits) all_fit = false;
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
  visit_wide_floating(grid.dtype, [&](auto element) {
    all_fit = number_all(grid, static_cast<const decltype(element)*>(grid.points), out);
  });
  return all_fit;
}

}  // namespace opwheel::kernels

#include "kernels/common/sum_per_item.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/points/spline_pieces.h"

namespace opwheel::kernels::cuda {
namespace {

__device__ bool sizes_fit(const SplineBasis& spline) {
  int64_t kernels = 1;
  for (int64_t dim = 0; dim < spline.dims; ++dim) {
    const int64_t size = spline.kernel_size[dim];
    if (size < 1 || size > INT32_MAX || spline.intervals(dim) < 0 || kernels > INT64_MAX / size) {
      return false;
    }
    kernels *= size;
  }
  return true;
}

// The last item stands for the sizes.
template <class T>
__global__ void find_misfit(SplineBasis spline, int* failed) {
  const int64_t count = spline.edges * spline.dims;
  for (const int64_t at : each_thread(count + 1)) {
    const bool fits =
        at == count ? sizes_fit(spline)
                    : has_control_point(position_of<T>(spline, at / spline.dims, at % spline.dims));
    if (!fits) *failed = 1;
  }
}

// A term's number has a digit for each dimension, which is its piece there. This takes the lowest
// off, and divides by constants only.
__device__ int take_piece(uint64_t& term, int64_t degree) {
  const uint64_t whole = term;
  term = degree == 1 ? whole / 2 : degree == 2 ? whole / 3 : whole / 4;
  return static_cast<int>(whole - term * (degree + 1));
}

// Chosen and not indexed, so that the pieces stay in registers.
template <class T>
__device__ T factor_at(double position, int64_t degree, int piece, bool is_slope) {
  const T t = within_interval<T>(position);
  const Pieces<T> pieces = is_slope ? slopes_at(t, degree) : values_at(t, degree);
  const T first = pieces[0], second = pieces[1], third = pieces[2], fourth = pieces[3];
  return piece == 0 ? first : piece == 1 ? second : piece == 2 ? third : fourth;
}

template <class T>
__global__ void fill_terms(SplineBasis spline, T* basis, int64_t* weight_index) {
  for (const int64_t at : each_thread(spline.edges * spline.terms)) {
    const int64_t edge = at / spline.terms;
    uint64_t term = at - edge * spline.terms;
    T value = 1;
    int64_t index = 0;
    for (int64_t dim = 0, step = 1; dim < spline.dims; ++dim) {
      const int piece = take_piece(term, spline.degree);
      const double position = position_of<T>(spline, edge, dim);
      const int64_t size = spline.kernel_size[dim], knot = static_cast<int64_t>(position) + piece;
      value *= factor_at<T>(position, spline.degree, piece, false);
      index += (knot < size ? knot : knot % size) * step;
      step *= size;
    }
    basis[at] = value;
    weight_index[at] = index;
  }
}

// An item is an element of `pseudo`.
template <class T>
struct SlopeSums {
  __device__ double share(int64_t item, int first, int step) const {
    const int64_t edge = item / spline.dims, slope_dim = item - edge * spline.dims;
    double sum = 0;
    for (int64_t term = first; term < spline.terms; term += step) {
      uint64_t digits = term;
      T slope = 1;
      for (int64_t dim = 0; dim < spline.dims; ++dim) {
        slope *= factor_at<T>(position_of<T>(spline, edge, dim), spline.degree,
                              take_piece(digits, spline.degree), dim == slope_dim);
      }
      sum += slope * basis_grad[edge * spline.terms + term];
    }
    return sum;
  }

  __device__ void store(int64_t item, double sum) const {
    pseudo_grad[item] = static_cast<T>(sum * spline.intervals(item % spline.dims));
  }

  SplineBasis spline;
  const T* basis_grad;
  T* pseudo_grad;
};

}  // namespace

bool spline_fits(const SplineBasis& spline) {
  const Check check;
  visit_wide_floating(spline.dtype, [&](auto element) {
    launch_threads(find_misfit<decltype(element)>, spline.edges * spline.dims + 1, spline,
                   check.failed());
  });
  return check.passed();
}
OPWHEEL_CUDA_ENTRY(spline_fits);

void spline_basis(const SplineBasis& spline, void* basis, int64_t* weight_index) {
  visit_wide_floating(spline.dtype, [&](auto element) {
    launch_threads(fill_terms<decltype(element)>, spline.edges * spline.terms, spline, basis,
                   weight_index);
  });
}
OPWHEEL_CUDA_TWIN(spline_basis);

void spline_basis_backward(const SplineBasis& spline, const void* basis_grad, void* pseudo_grad) {
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    sum_per_item(
        SlopeSums<T>{spline, static_cast<const T*>(basis_grad), static_cast<T*>(pseudo_grad)},
        spline.edges * spline.dims, spline.terms);
  });
}
OPWHEEL_CUDA_TWIN(spline_basis_backward);

}  // namespace opwheel::kernels::cuda

#include <vector>

#include "kernels/common/parallel.h"
#include "kernels/points/spline_pieces.h"

namespace opwheel::kernels {
namespace {

// Grows the first `count` terms into count * (degree + 1), in place.
template <class T, class Combine>
void add_dimension(T* terms, int64_t count, int64_t degree, const Pieces<T>& pieces,
                   const Combine& combine) {
  for (int64_t piece = degree; piece >= 0; --piece) {
    for (int64_t i = 0; i < count; ++i) terms[piece * count + i] = combine(terms[i], pieces[piece]);
  }
}

// With `slope_dim` in range, this gives the basis's derivative along that dimension.
template <class T>
void fill_basis(const SplineBasis& spline, int64_t edge, int64_t slope_dim, T* terms) {
  terms[0] = 1;
  for (int64_t dim = 0, count = 1; dim < spline.dims; ++dim, count *= spline.degree + 1) {
    const T t = within_interval<T>(position_of<T>(spline, edge, dim));
    add_dimension(terms, count, spline.degree,
                  dim == slope_dim ? slopes_at(t, spline.degree) : values_at(t, spline.degree),
                  [](T a, T b) { return a * b; });
  }
}

template <class T>
void fill_indices(const SplineBasis& spline, int64_t edge, int64_t* terms) {
  terms[0] = 0;
  for (int64_t dim = 0, count = 1, step = 1; dim < spline.dims; ++dim, count *= spline.degree + 1) {
    const int64_t size = spline.kernel_size[dim];
    int64_t knot = static_cast<int64_t>(position_of<T>(spline, edge, dim));
    Pieces<int64_t> pieces{};
    for (int64_t piece = 0; piece <= spline.degree; ++piece, ++knot) {
      if (knot >= size) knot %= size;
      pieces[piece] = knot * step;
    }
    add_dimension(terms, count, spline.degree, pieces, [](int64_t a, int64_t b) { return a + b; });
    step *= size;
  }
}

}  // namespace

void spline_basis(const SplineBasis& spline, void* basis, int64_t* weight_index) {
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    parallel_for(spline.edges, 8 * spline.terms, [&](int64_t begin, int64_t end) {
      for (int64_t edge = begin; edge < end; ++edge) {
        fill_basis(spline, edge, -1, static_cast<T*>(basis) + edge * spline.terms);
        fill_indices<T>(spline, edge, weight_index + edge * spline.terms);
      }
    });
  });
}

void spline_basis_backward(const SplineBasis& spline, const void* basis_grad, void* pseudo_grad) {
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    parallel_for(spline.edges, 4 * spline.terms * spline.dims, [&](int64_t begin, int64_t end) {
      std::vector<T> slopes(spline.terms);
      for (int64_t edge = begin; edge < end; ++edge) {
        const T* grads = static_cast<const T*>(basis_grad) + edge * spline.terms;
        for (int64_t dim = 0; dim < spline.dims; ++dim) {
          fill_basis(spline, edge, dim, slopes.data());
          double sum = 0;
          for (int64_t term = 0; term < spline.terms; ++term) sum += slopes[term] * grads[term];
          static_cast<T*>(pseudo_grad)[edge * spline.dims + dim] =
              static_cast<T>(sum * spline.intervals(dim));
        }
      }
    });
  });
}

}  // namespace opwheel::kernels

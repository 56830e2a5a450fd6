// The terms that use one kernel matrix are gathered, so that they make one matrix product.
#include <algorithm>
#include <vector>

#include "kernels/common/indices.h"
#include "kernels/common/matrices.h"
#include "kernels/common/memory.h"
#include "kernels/common/parallel.h"
#include "kernels/points/spline.h"

namespace opwheel::kernels {
namespace {

constexpr int64_t kMostRows = 48;

// Calls `body(edge, term, product)` for each term, where `product` is rows[edge] times the term's
// matrix, [depth, width]. A thread has a run of edges to itself, and takes their terms by kernel.
template <class T, class Body>
void for_each_product(const SplineWeighting& spline, const T* rows, int64_t depth,
                      const T* matrices, int64_t width, const Body& body) {
  if (spline.terms == 0) return;
  const int64_t terms = spline.terms, run = std::max<int64_t>(256, spline.kernels);
  const auto multiply = OPWHEEL_FOR_CPU(add_product);
  parallel_for(
      (spline.edges + run - 1) / run, run * terms * (depth + 8) * (width + 8) / 16,
      [&](int64_t begin, int64_t end) {
        const auto ptr = scratch<int64_t>(spline.kernels + 1),
                   order = scratch<int64_t>(std::min(run, spline.edges), terms);
        const auto gathered = scratch<T>(kMostRows, depth), products = scratch<T>(kMostRows, width);
        int64_t edges[kMostRows];
        for (int64_t first = begin * run; first < std::min(end * run, spline.edges); first += run) {
          const int64_t count = std::min(run, spline.edges - first) * terms;
          sort_by_group(spline.weight_index + first * terms, count, spline.kernels, ptr.get(),
                        order.get());
          for (int64_t kernel = 0; kernel < spline.kernels; ++kernel) {
            for (int64_t next = ptr[kernel]; next < ptr[kernel + 1]; next += kMostRows) {
              const int64_t size = std::min(kMostRows, ptr[kernel + 1] - next);
              for (int64_t i = 0; i < size; ++i) {
                edges[i] = first + order[next + i] / terms;
                std::copy_n(rows + edges[i] * depth, depth, gathered.get() + i * depth);
              }
              std::fill_n(products.get(), size * width, 0);
              multiply({spline.dtype,
                        size,
                        width,
                        depth,
                        {gathered.get(), depth},
                        {matrices + kernel * depth * width, width},
                        {products.get(), width}});
              for (int64_t i = 0; i < size; ++i)
                body(edges[i], first * terms + order[next + i], products.get() + i * width);
            }
          }
        }
      });
}

template <class T>
void add_scaled(const T* __restrict row, T scale, int64_t width, T* __restrict out) {
  for (int64_t i = 0; i < width; ++i) out[i] += scale * row[i];
}

// Several sums at once, so that the compiler may use vectors.
template <class T>
T dot(const T* a, const T* b, int64_t width) {
  T sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= width; i += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < width; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Adds basis * outer(x, out_grad) of some terms to a matrix. `xs` and `grads` are workspace.
template <class T>
void add_outer_products(const SplineWeighting& spline, const T* out_grad, const int64_t* terms,
                        int64_t count, T* xs, T* grads, T* matrix) {
  const int64_t in = spline.in_channels, out = spline.out_channels;
  const auto multiply = OPWHEEL_FOR_CPU(add_product);
  for (int64_t next = 0; next < count; next += kMostRows) {
    const int64_t size = std::min(kMostRows, count - next);
    std::fill_n(xs, size * in, 0);
    for (int64_t i = 0; i < size; ++i) {
      const int64_t term = terms[next + i], edge = term / spline.terms;
      add_scaled(static_cast<const T*>(spline.x) + edge * in,
                 static_cast<const T*>(spline.basis)[term], in, xs + i * in);
      std::copy_n(out_grad + edge * out, out, grads + i * out);
    }
    multiply({spline.dtype, in, out, size, {xs, 1, in}, {grads, out}, {matrix, out}});
  }
}

template <class T>
void weight_backward(const SplineWeighting& spline, const T* out_grad, T* weight_grad) {
  // The sums of such runs are added in float64, so that no sum in T grows long.
  constexpr int64_t kTermsPerRun = 64 * kMostRows;
  const int64_t in = spline.in_channels, out = spline.out_channels,
                count = spline.edges * spline.terms;
  const auto ptr = scratch<int64_t>(spline.kernels + 1), order = scratch<int64_t>(count);
  sort_by_group(spline.weight_index, count, spline.kernels, ptr.get(), order.get());
  const auto sum_matrices = [&](int64_t begin, int64_t end) {
    const auto xs = scratch<T>(kMostRows, in), grads = scratch<T>(kMostRows, out);
    std::vector<double> totals;
    for (int64_t kernel = begin; kernel < end; ++kernel) {
      T* const matrix = weight_grad + kernel * in * out;
      const auto sum_run = [&](int64_t first) {
        std::fill_n(matrix, in * out, 0);
        add_outer_products(spline, out_grad, order.get() + first,
                           std::min(kTermsPerRun, ptr[kernel + 1] - first), xs.get(), grads.get(),
                           matrix);
      };
      sum_run(ptr[kernel]);
      if (ptr[kernel + 1] - ptr[kernel] <= kTermsPerRun) continue;
      totals.assign(matrix, matrix + in * out);
      for (int64_t first = ptr[kernel] + kTermsPerRun; first < ptr[kernel + 1];
           first += kTermsPerRun) {
        sum_run(first);
        for (int64_t i = 0; i < in * out; ++i) totals[i] += matrix[i];
      }
      for (int64_t i = 0; i < in * out; ++i) matrix[i] = static_cast<T>(totals[i]);
    }
  };
  parallel_for(spline.kernels, (count / spline.kernels + 1) * (in + 8) * (out + 8) / 16,
               sum_matrices);
}

}  // namespace

void spline_weighting(const SplineWeighting& spline, void* out) {
  const int64_t width = spline.out_channels;
  fill_zero(out, spline.edges * width * size_of(spline.dtype));
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    for_each_product(spline, static_cast<const T*>(spline.x), spline.in_channels,
                     static_cast<const T*>(spline.weight), width,
                     [&](int64_t edge, int64_t term, const T* product) {
                       add_scaled(product, static_cast<const T*>(spline.basis)[term], width,
                                  static_cast<T*>(out) + edge * width);
                     });
  });
}

void spline_weighting_backward(const SplineWeighting& spline, const void* out_grad, void* x_grad,
                               void* basis_grad) {
  const int64_t width = spline.in_channels;
  fill_zero(x_grad, spline.edges * width * size_of(spline.dtype));
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    const auto transposed = scratch<T>(spline.kernels, spline.out_channels, width);
    transpose_each(spline.dtype, spline.kernels, width, spline.out_channels, spline.weight,
                   transposed.get());
    for_each_product(spline, static_cast<const T*>(out_grad), spline.out_channels, transposed.get(),
                     width, [&](int64_t edge, int64_t term, const T* product) {
                       add_scaled(product, static_cast<const T*>(spline.basis)[term], width,
                                  static_cast<T*>(x_grad) + edge * width);
                       static_cast<T*>(basis_grad)[term] =
                           dot(product, static_cast<const T*>(spline.x) + edge * width, width);
                     });
  });
}

void spline_weighting_weight_backward(const SplineWeighting& spline, const void* out_grad,
                                      void* weight_grad) {
  if (spline.kernels == 0) return;
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    weight_backward(spline, static_cast<const T*>(out_grad), static_cast<T*>(weight_grad));
  });
}

}  // namespace opwheel::kernels

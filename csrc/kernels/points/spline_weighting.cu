// The forward pass, and the gradients of x and basis. Both multiply each edge's row by the matrices
// of its terms.
//
// Small matrices are read where they lie. For larger ones the edges that share a matrix are
// gathered, so that a tile of them reads it once. That takes a launch for each term of an edge: no
// two threads of one launch then add to the same element.
#include <algorithm>

#include "kernels/common/indices.cuh"
#include "kernels/common/matrices.cuh"
#include "kernels/common/sum_per_item.cuh"
#include "kernels/cuda/memory.cuh"
#include "kernels/points/spline.h"
#include "kernels/points/spline_tiles.cuh"

namespace opwheel::kernels::cuda {
namespace {

// out[e] is the sum over s of basis[e, s] * p, where p is rows[e] @ matrices[index[e, s]].
// If wanted, dots[e, s] is the dot product of p and other[e].
template <class T>
struct Products {
  int64_t edges, terms, kernels, depth, width;
  const int64_t* index;
  const T *basis, *rows, *matrices, *other;
  T *out, *dots;

  // An element of p, for the term at e * terms + s.
  __device__ T element(int64_t edge, int64_t term, int64_t column) const {
    const T* const row = rows + edge * depth;
    const T* const matrix = matrices + index[term] * depth * width + column;
    T sum = 0;
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t k = 0; k < depth; ++k) sum = std::fma(row[k], matrix[k * width], sum);
    return sum;
  }
};

template <class T>
__global__ void multiply_directly(Products<T> products) {
  for (const int64_t at : each_thread(products.edges * products.width)) {
    const int64_t edge = at / products.width, column = at - edge * products.width;
    T sum = 0;
    for (int64_t term = edge * products.terms; term < (edge + 1) * products.terms; ++term) {
      sum = std::fma(products.basis[term], products.element(edge, term, column), sum);
    }
    products.out[at] = sum;
  }
}

template <class T>
struct DirectDots {
  __device__ T share(int64_t term, int first, int step) const {
    const int64_t edge = term / products.terms;
    T sum = 0;
    for (int64_t column = first; column < products.width; column += step) {
      sum += products.element(edge, term, column) * products.other[edge * products.width + column];
    }
    return sum;
  }
  __device__ void store(int64_t term, T sum) const { products.dots[term] = sum; }

  Products<T> products;
};

// By s, and then by matrix.
__global__ void find_groups(const int64_t* index, int64_t count, int64_t terms, int64_t kernels,
                            int64_t* groups) {
  for (const int64_t term : each_thread(count)) groups[term] = term % terms * kernels + index[term];
}

// The `count` edges in `edge_of` share a matrix for their term s.
template <class T>
__device__ void multiply_tile(const Products<T>& products, int64_t s, const int64_t* edge_of,
                              int count, const T* matrix) {
  const int64_t depth = products.depth, width = products.width;
  T dots[kPatch] = {};
  for (int64_t first = 0; first < width; first += kTile) {
    ProductTile<T> tile;
    tile.template add<true>(
        depth,
        [&](int row, int64_t k) {
          return row < count ? products.rows[edge_of[row] * depth + k] : 0;
        },
        [&](int64_t k, int column) {
          return first + column < width ? matrix[k * width + first + column] : 0;
        });
    OPWHEEL_CUDA_UNROLL
    for (int r = 0; r < kPatch; ++r) {
      if (tile.row(r) >= count) continue;
      const int64_t edge = edge_of[tile.row(r)];
      const T basis = products.basis[edge * products.terms + s];
      OPWHEEL_CUDA_UNROLL
      for (int c = 0; c < kPatch; ++c) {
        if (first + tile.column(c) >= width) continue;
        const int64_t at = edge * width + first + tile.column(c);
        products.out[at] = std::fma(basis, tile.sums[r][c], s == 0 ? T{0} : products.out[at]);
        if (products.dots) dots[r] += tile.sums[r][c] * products.other[at];
      }
    }
  }
  if (!products.dots) return;
  OPWHEEL_CUDA_UNROLL
  for (int r = 0; r < kPatch; ++r) {
    const T dot = warp_reduce(dots[r], Plus{}, kLanesPerRow);
    const int row = ProductTile<T>::row(r);
    if (row < count && threadIdx.x % kLanesPerRow == 0) {
      products.dots[edge_of[row] * products.terms + s] = dot;
    }
  }
}

// `order` holds the terms as find_groups sorts them, and `ptr` the groups of term s.
template <class T>
__global__ void multiply_gathered(Products<T> products, int64_t s, const int64_t* ptr,
                                  const int64_t* order) {
  __shared__ int64_t edge_of[kTile];
  for (const int64_t tile : each_block(divide_up(products.edges, kTile))) {
    const int64_t begin = s * products.edges + tile * kTile;
    const int64_t end = std::min(begin + kTile, (s + 1) * products.edges);
    if (begin + threadIdx.x < end) {
      edge_of[threadIdx.x] = order[begin + threadIdx.x] / products.terms;
    }
    __syncthreads();
    for (int64_t first = begin, last; first < end; first = last) {
      const int64_t kernel = products.index[order[first]];
      last = std::min(ptr[kernel + 1], end);
      multiply_tile(products, s, edge_of + (first - begin), static_cast<int>(last - first),
                    products.matrices + kernel * products.depth * products.width);
    }
    __syncthreads();
  }
}

template <class T>
void multiply(const Products<T>& products) {
  const int64_t count = products.edges * products.terms, groups = products.terms * products.kernels;
  const bool fills_tiles = std::min(products.depth, products.width) >= kTile / 2 &&
                           products.edges / kTile >= products.kernels;
  if (count == 0 || !fills_tiles) {
    launch_threads(multiply_directly<T>, products.edges * products.width, products);
    if (products.dots) sum_per_item(DirectDots<T>{products}, count, products.width);
    return;
  }
  const Scratch<int64_t> group_of_term(count), ptr(groups + 1), order(count);
  launch_threads(find_groups, count, products.index, count, products.terms, products.kernels,
                 group_of_term.get());
  cuda::sort_by_group(group_of_term.get(), count, groups, ptr.get(), order.get());
  for (int64_t s = 0; s < products.terms; ++s) {
    launch_blocks(multiply_gathered<T>, divide_up(products.edges, kTile), kTileThreads, products, s,
                  ptr.get() + s * products.kernels, order.get());
  }
}

template <class T>
Products<T> forward_products(const SplineWeighting& spline, void* out) {
  return {spline.edges,
          spline.terms,
          spline.kernels,
          spline.in_channels,
          spline.out_channels,
          spline.weight_index,
          static_cast<const T*>(spline.basis),
          static_cast<const T*>(spline.x),
          static_cast<const T*>(spline.weight),
          nullptr,
          static_cast<T*>(out),
          nullptr};
}

}  // namespace

void spline_weighting(const SplineWeighting& spline, void* out) {
  visit_wide_floating(spline.dtype, [&](auto element) {
    multiply(forward_products<decltype(element)>(spline, out));
  });
}
OPWHEEL_CUDA_TWIN(spline_weighting);

void spline_weighting_backward(const SplineWeighting& spline, const void* out_grad, void* x_grad,
                               void* basis_grad) {
  const int64_t in = spline.in_channels, out = spline.out_channels;
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    const Scratch<T> transposed(spline.kernels, out, in);
    cuda::transpose_each(spline.dtype, spline.kernels, in, out, spline.weight, transposed.get());
    Products<T> products = forward_products<T>(spline, x_grad);
    std::swap(products.depth, products.width);
    products.other = std::exchange(products.rows, static_cast<const T*>(out_grad));
    products.matrices = transposed.get();
    products.dots = static_cast<T*>(basis_grad);
    multiply(products);
  });
}
OPWHEEL_CUDA_TWIN(spline_weighting_backward);

}  // namespace opwheel::kernels::cuda

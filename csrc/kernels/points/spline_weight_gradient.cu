// The gradient of a matrix is the sum of basis * outer(x, out_grad) over the terms that use it. So
// the terms are sorted by matrix. Thin matrices are then folded element by element. For the others
// the terms are cut into chunks, each chunk makes a product for each matrix that it meets, and a
// last pass adds those.
#include <algorithm>

#include "kernels/common/fold_groups.cuh"
#include "kernels/points/spline.h"
#include "kernels/points/spline_tiles.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Matrix m has the terms [ptr[m], ptr[m + 1]), in sorted order.
template <class T>
struct SortedTerms {
  using Value = Pack<T, 1>;

  __device__ T left(int64_t j, int64_t row) const { return basis[j] * x[edge[j] * in + row]; }
  __device__ T right(int64_t j, int64_t column) const { return out_grad[edge[j] * out + column]; }

  __device__ Value term(int64_t j, int64_t element) const {
    return {{left(j, element / out) * right(j, element % out)}};
  }
  __device__ void store(int64_t matrix, int64_t element, Value sum) const {
    weight_grad[matrix * in * out + element] = sum.at[0];
  }

  int64_t count, kernels, in, out;
  const int64_t *ptr, *edge;
  const T *basis, *x, *out_grad;
  T* weight_grad;
};

// Replaces each term in `order` with its edge.
template <class T>
__global__ void gather_terms(const T* basis, int64_t count, int64_t terms, int64_t* order,
                             T* sorted_basis) {
  for (const int64_t j : each_thread(count)) {
    sorted_basis[j] = basis[order[j]];
    order[j] /= terms;
  }
}

// The sums of such runs are added in float64, so that no sum in T grows long.
constexpr int64_t kTermsPerRun = 256;

// The product of a chunk for a matrix goes to parts[chunk + matrix]. Both only rise along the
// terms, so no two products meet there.
template <class T>
__global__ void multiply_chunks(SortedTerms<T> terms, int64_t chunk_size, T* parts) {
  const int64_t in = terms.in, out = terms.out;
  const int64_t across = divide_up(out, kTile), tiles = divide_up(in, kTile) * across;
  for (const int64_t item : each_block(divide_up(terms.count, chunk_size) * tiles)) {
    const int64_t chunk = item / tiles;
    const int64_t top = item % tiles / across * kTile, left = item % across * kTile;
    const int64_t end = std::min((chunk + 1) * chunk_size, terms.count);
    for (int64_t first = chunk * chunk_size, last; first < end; first = last) {
      const int64_t matrix = group_of(terms.ptr, terms.kernels, first);
      last = std::min(terms.ptr[matrix + 1], end);
      using Tile = ProductTile<T>;
      double totals[kPatch][kPatch] = {};
      for (int64_t run = first; run < last; run += kTermsPerRun) {
        Tile tile;
        tile.template add<false>(
            last - run < kTermsPerRun ? last - run : kTermsPerRun,
            [&](int row, int64_t k) { return top + row < in ? terms.left(run + k, top + row) : 0; },
            [&](int64_t k, int column) {
              return left + column < out ? terms.right(run + k, left + column) : 0;
            });
        OPWHEEL_CUDA_UNROLL
        for (int r = 0; r < kPatch; ++r) {
          OPWHEEL_CUDA_UNROLL
          for (int c = 0; c < kPatch; ++c) totals[r][c] += tile.sums[r][c];
        }
      }
      T* const part = parts + (chunk + matrix) * in * out;
      OPWHEEL_CUDA_UNROLL
      for (int r = 0; r < kPatch; ++r) {
        OPWHEEL_CUDA_UNROLL
        for (int c = 0; c < kPatch; ++c) {
          const int64_t row = top + Tile::row(r), column = left + Tile::column(c);
          if (row < in && column < out) part[row * out + column] = static_cast<T>(totals[r][c]);
        }
      }
    }
  }
}

template <class T>
__global__ void add_parts(SortedTerms<T> terms, int64_t chunk_size, const T* parts) {
  const int64_t size = terms.in * terms.out;
  for (const int64_t at : each_thread(terms.kernels * size)) {
    const int64_t first = terms.ptr[at / size], last = terms.ptr[at / size + 1];
    const int64_t last_chunk = first < last ? divide_up(last, chunk_size) : 0;
    double sum = 0;
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t chunk = first / chunk_size; chunk < last_chunk; ++chunk) {
      sum += parts[chunk * size + at];
    }
    terms.weight_grad[at] = static_cast<T>(sum);
  }
}

template <class T>
void weight_backward(const SplineWeighting& spline, const T* out_grad, T* weight_grad) {
  const int64_t in = spline.in_channels, out = spline.out_channels,
                count = spline.edges * spline.terms;
  const Scratch<int64_t> ptr(spline.kernels + 1), order(count);
  const Scratch<T> basis(count);
  cuda::sort_by_group(spline.weight_index, count, spline.kernels, ptr.get(), order.get());
  launch_threads(gather_terms<T>, count, spline.basis, count, spline.terms, order.get(),
                 basis.get());
  const SortedTerms<T> terms{
      count,     spline.kernels, in,          out,
      ptr.get(), order.get(),    basis.get(), static_cast<const T*>(spline.x),
      out_grad,  weight_grad};
  if (std::min(in, out) < kTile / 4) {
    return fold_groups<Reduce::Sum>(terms, {ptr.get(), spline.kernels, count, in * out});
  }

  // Enough chunks to fill a device, unless their parts would outgrow x and out_grad.
  constexpr int64_t kMostChunks = 4096, kSmallestChunk = 128;
  const int64_t chunk_size = std::max(
      {kSmallestChunk, divide_up(count, kMostChunks), spline.terms * std::min(in, out) / 2});
  const int64_t chunks = divide_up(count, chunk_size);
  const Scratch<T> parts(chunks + spline.kernels, in, out);
  launch_blocks(multiply_chunks<T>, chunks * divide_up(in, kTile) * divide_up(out, kTile),
                kTileThreads, terms, chunk_size, parts.get());
  launch_threads(add_parts<T>, spline.kernels * in * out, terms, chunk_size, parts.get());
}

}  // namespace

void spline_weighting_weight_backward(const SplineWeighting& spline, const void* out_grad,
                                      void* weight_grad) {
  if (spline.kernels == 0) return;
  visit_wide_floating(spline.dtype, [&](auto element) {
    using T = decltype(element);
    weight_backward(spline, static_cast<const T*>(out_grad), static_cast<T*>(weight_grad));
  });
}
OPWHEEL_CUDA_TWIN(spline_weighting_weight_backward);

}  // namespace opwheel::kernels::cuda

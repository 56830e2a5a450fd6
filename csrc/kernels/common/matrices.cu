#include <algorithm>

#include "kernels/common/matrices.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kSide = kWarp;
// With a shorter side, most of a square would be empty.
constexpr int64_t kShortestTiledSide = 8;

// A square passes through shared memory, so that the loads and the stores both coalesce.
template <class T>
__global__ void transpose_squares(int64_t batches, int64_t rows, int64_t columns,
                                  const T* __restrict__ from, T* __restrict__ to) {
  // The spare column puts a column's elements in different banks.
  __shared__ T square[kSide][kSide + 1];
  const int64_t down = divide_up(rows, kSide), across = divide_up(columns, kSide);
  for (const int64_t block : each_block(batches * down * across)) {
    const int64_t start = block / (down * across) * rows * columns;
    const int64_t top = block / across % down * kSide, left = block % across * kSide;
    if (left + lane() < columns) {
      in_batches(
          {threadIdx.x / kWarp, kWarpsPerBlock, std::min(rows - top, int64_t{kSide})},
          [&](int64_t i) { return from[start + (top + i) * columns + left + lane()]; },
          [&](int64_t i, T value) { square[i][lane()] = value; });
    }
    __syncthreads();
    for (int i = threadIdx.x / kWarp; i < kSide; i += kWarpsPerBlock) {
      if (left + i < columns && top + lane() < rows) {
        to[start + (left + i) * rows + top + lane()] = square[lane()][i];
      }
    }
    __syncthreads();
  }
}

template <class T>
__global__ void transpose_elements(int64_t batches, int64_t rows, int64_t columns,
                                   const T* __restrict__ from, T* __restrict__ to) {
  for (const int64_t i : each_thread(batches * columns * rows)) {
    const int64_t line = i / rows, batch = line / columns;
    to[i] = from[(batch * rows + i % rows) * columns + line % columns];
  }
}

}  // namespace

void transpose_each(DType dtype, int64_t batches, int64_t rows, int64_t columns, const void* from,
                    void* to) {
  visit_wide_floating(dtype, [&](auto element) {
    using T = decltype(element);
    if (std::min(rows, columns) < kShortestTiledSide) {
      return launch_threads(transpose_elements<T>, batches * rows * columns, batches, rows, columns,
                            from, to);
    }
    launch_blocks(transpose_squares<T>,
                  batches * divide_up(rows, kSide) * divide_up(columns, kSide), kBlock, batches,
                  rows, columns, from, to);
  });
}
OPWHEEL_CUDA_TWIN(transpose_each);

}  // namespace opwheel::kernels::cuda

#include <algorithm>

#include "kernels/cuda/warp.cuh"
#include "kernels/points/bounds.cuh"

namespace opwheel::kernels::cuda {
namespace {

// `width` is a whole number of rows, so a thread stays with one coordinate while its warp reads
// neighbouring values.
template <class T>
__global__ void bound_parts(const T* values, int64_t count, int64_t width, Interval<T>* parts) {
  for (const int64_t part : each_thread(width)) {
    Interval<T> own{values[part], values[part]};
    OPWHEEL_CUDA_UNROLL_4
    for (int64_t i = part + width; i < count; i += width) own = Hull{}(own, {values[i], values[i]});
    parts[part] = own;
  }
}

template <class T>
__global__ void merge_parts(const Interval<T>* parts, int64_t rows, int64_t dims,
                            Interval<Number>* bounds) {
  for (const int64_t dim : each_block(dims)) {
    Interval<T> own = parts[dim];
    for (int64_t row = threadIdx.x; row < rows; row += kBlock) {
      own = Hull{}(own, parts[row * dims + dim]);
    }
    own = block_reduce(own, Hull{});
    if (threadIdx.x == 0) bounds[dim] = {number_of(own.low), number_of(own.high)};
  }
}

}  // namespace

Scratch<Interval<Number>> bounds_of(DType dtype, const void* points, int64_t count, int64_t dims) {
  constexpr int64_t kMostThreads = 1 << 16, kFewestRowsPerThread = 8;
  Scratch<Interval<Number>> bounds(dims);
  if (dims == 0) return bounds;
  const int64_t rows =
      std::min(divide_up(count, kFewestRowsPerThread), divide_up(kMostThreads, dims));
  visit_wide(dtype, [&](auto element) {
    using T = decltype(element);
    const Scratch<Interval<T>> parts(rows, dims);
    launch_threads(bound_parts<T>, rows * dims, points, count * dims, rows * dims, parts.get());
    launch_blocks(merge_parts<T>, dims, kBlock, parts.get(), rows, dims, bounds.get());
  });
  return bounds;
}

}  // namespace opwheel::kernels::cuda

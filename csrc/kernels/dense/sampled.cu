#include "kernels/cuda/elements.cuh"
#include "kernels/dense/sampled.h"

namespace opwheel::kernels::cuda {
namespace {

// A thread takes N elements of a row.
template <Arithmetic A, class T, int N>
__global__ void calculate_packs(Sampled operands) {
  const int64_t width = operands.width, packs = width / N;
  for (const int64_t i : each_thread(operands.count * packs)) {
    const int64_t row = i / packs, column = (i - row * packs) * N;
    const int64_t left_row = operands.left_index ? operands.left_index[row] : row;
    const int64_t right_row = operands.right_index ? operands.right_index[row] : row;
    Pack<T, N> left =
        load_pack<N>(static_cast<const T*>(operands.left) + left_row * width + column);
    const Pack<T, N> right =
        load_pack<N>(static_cast<const T*>(operands.right) + right_row * width + column);
    OPWHEEL_CUDA_UNROLL
    for (int k = 0; k < N; ++k) {
      left.at[k] = narrow<T>(calculate<A>(widen(left.at[k]), widen(right.at[k])));
    }
    store_pack<N>(static_cast<T*>(operands.out) + i * N, left);
  }
}

}  // namespace

void sampled(const Sampled& operands) {
  visit_sampled(operands, [&](auto element, auto arithmetic) {
    using T = decltype(element);
    constexpr Arithmetic A = decltype(arithmetic)::value;
    constexpr int kBytes = 16, N = kBytes / sizeof(T);
    const int64_t elements = operands.count * operands.width;
    if (operands.width % N == 0 &&
        are_aligned(kBytes, operands.left, operands.right, operands.out)) {
      return launch_threads(calculate_packs<A, T, N>, elements / N, operands);
    }
    launch_threads(calculate_packs<A, T, 1>, elements, operands);
  });
}
OPWHEEL_CUDA_TWIN(sampled);

}  // namespace opwheel::kernels::cuda

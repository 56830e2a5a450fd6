#include <algorithm>

#include "kernels/cuda/memory.cuh"
#include "kernels/dense/sum_blocks.h"

namespace opwheel::kernels::cuda {
namespace {

constexpr int64_t kRun = 64;

// Each run of blocks gives one.
template <class From, class To>
__global__ void sum_runs(const From* terms, int64_t blocks, int64_t count, const float* initial,
                         To* sums) {
  for (const int64_t i : each_thread(divide_up(blocks, kRun) * count)) {
    const int64_t first = i / count * kRun, last = std::min(first + kRun, blocks);
    double sum = initial && first == 0 ? initial[i] : 0;
    for (int64_t block = first; block < last; ++block) sum += terms[block * count + i % count];
    sums[i] = static_cast<To>(sum);
  }
}

template <class From>
void sum_all(const From* terms, int64_t blocks, int64_t count, const float* initial, float* sums) {
  const int64_t runs = divide_up(blocks, kRun);
  if (runs == 1) {
    return launch_threads(sum_runs<From, float>, count, terms, blocks, count, initial, sums);
  }
  const Scratch<double> of_runs(runs, count);
  launch_threads(sum_runs<From, double>, runs * count, terms, blocks, count, initial,
                 of_runs.get());
  sum_all<double>(of_runs.get(), runs, count, nullptr, sums);
}

}  // namespace

void sum_blocks(const float* terms, int64_t blocks, int64_t count, const float* initial,
                float* sums) {
  sum_all(terms, blocks, count, initial, sums);
}
OPWHEEL_CUDA_ENTRY(sum_blocks);

}  // namespace opwheel::kernels::cuda

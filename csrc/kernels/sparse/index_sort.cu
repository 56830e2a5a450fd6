#include "kernels/cuda/memory.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/sparse/index_sort.h"

namespace opwheel::kernels::cuda {
namespace {

// It wraps, and `to` may be `from`.
__global__ void add_to_each(const uint64_t* from, int64_t count, uint64_t amount, uint64_t* to) {
  for (const int64_t i : each_thread(count)) to[i] = from[i] + amount;
}

__global__ void copy_in_order(const int64_t* values, int64_t count, int64_t* sorted,
                              int64_t* order) {
  for (const int64_t i : each_thread(count)) {
    sorted[i] = values[i];
    order[i] = i;
  }
}

}  // namespace

void index_sort(const int64_t* values, int64_t count, const IndexSummary& summary, int64_t* sorted,
                int64_t* order) {
  if (summary.sorted) return launch_threads(copy_in_order, count, values, count, sorted, order);
  const uint64_t lowest = summary.lowest, range = summary.highest - lowest;
  const int bits = range >> 62 ? 64 : bits_below(range + 1);
  const auto* const given = reinterpret_cast<const uint64_t*>(values);
  auto* const results = reinterpret_cast<uint64_t*>(sorted);
  if (lowest == 0) return stable_sort(given, nullptr, count, bits, {results, order});

  const Scratch<uint64_t> keys(count);
  launch_threads(add_to_each, count, given, count, 0 - lowest, keys.get());
  stable_sort(keys.get(), nullptr, count, bits, {results, order});
  launch_threads(add_to_each, count, results, count, lowest, results);
}
OPWHEEL_CUDA_TWIN(index_sort);

}  // namespace opwheel::kernels::cuda

#include <algorithm>
#include <vector>

#include "kernels/common/indices.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/sort.cuh"
#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

// Within its row. The remainder is slow, so it comes last.
__device__ bool falls_at(const int64_t* index, int64_t i, int64_t length) {
  return i > 0 && index[i] < index[i - 1] && i % length != 0;
}

// IndexSummary has initialisers, which shared memory does not allow.
struct Part {
  int64_t lowest, highest;
  bool sorted;
};

struct Merge {
  OPWHEEL_PORTABLE Part operator()(Part a, Part b) const {
    return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest), a.sorted && b.sorted};
  }
};

__global__ void summarize_parts(const int64_t* index, int64_t count, int64_t length, Part* parts) {
  Part own{INT64_MAX, INT64_MIN, true};
  for (const int64_t i : each_thread(count)) {
    own = Merge{}(own, {index[i], index[i], own.sorted && !falls_at(index, i, length)});
  }
  own = block_reduce(own, Merge{});
  if (threadIdx.x == 0) parts[blockIdx.x] = own;
}

__global__ void find_misfit(const int64_t* index, int64_t count, int64_t length, int64_t highest,
                            bool sorted, int* failed) {
  for (const int64_t i : each_thread(count)) {
    if (index[i] < 0 || index[i] > highest || (sorted && falls_at(index, i, length))) *failed = 1;
  }
}

__global__ void find_pointers(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr) {
  for (const int64_t group : each_thread(groups + 1)) ptr[group] = count_below(index, count, group);
}

__global__ void find_groups(const int64_t* ptr, int64_t groups, int64_t count, int64_t* index) {
  for (const int64_t member : each_thread(count)) index[member] = group_of(ptr, groups, member);
}

}  // namespace

IndexSummary summarize(const int64_t* index, int64_t rows, int64_t length) {
  // The host has to wait for the answer anyway, and merges this many at no cost.
  constexpr int64_t kMostParts = 512;
  const int64_t count = rows * length;
  std::vector<Part> parts(grid_size(std::min(divide_up(count, 4 * kBlock), kMostParts), kBlock));
  const Scratch<Part> on_device(parts.size());
  launch_blocks(summarize_parts, parts.size(), kBlock, index, count, length, on_device.get());
  copy_to_host(on_device.get(), parts.size() * sizeof(Part), parts.data());
  Part whole{INT64_MAX, INT64_MIN, true};
  for (const Part& part : parts) whole = Merge{}(whole, part);
  return {whole.lowest, whole.highest, whole.sorted};
}
OPWHEEL_CUDA_TWIN(summarize);

bool indices_fit(const int64_t* index, int64_t count, int64_t length, int64_t highest,
                 bool sorted) {
  const Check check;
  launch_threads(find_misfit, count, index, count, length, highest, sorted, check.failed());
  return check.passed();
}
OPWHEEL_CUDA_ENTRY(indices_fit);

void pointers_from_sorted(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr) {
  launch_threads(find_pointers, groups + 1, index, count, groups, ptr);
}
OPWHEEL_CUDA_TWIN(pointers_from_sorted);

void index_from_pointers(const int64_t* ptr, int64_t groups, int64_t count, int64_t* index) {
  launch_threads(find_groups, count, ptr, groups, count, index);
}
OPWHEEL_CUDA_TWIN(index_from_pointers);

void sort_by_group(const int64_t* index, int64_t count, int64_t groups, int64_t* ptr,
                   int64_t* order) {
  const Scratch<int64_t> sorted(count);
  stable_sort(reinterpret_cast<const uint64_t*>(index), nullptr, count, bits_below(groups),
              {reinterpret_cast<uint64_t*>(sorted.get()), order});
  pointers_from_sorted(sorted.get(), count, groups, ptr);
}

}  // namespace opwheel::kernels::cuda

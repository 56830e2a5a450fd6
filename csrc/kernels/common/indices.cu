#include <algorithm>
#include <numeric>

#include "kernels/common/indices.cuh"
#include "kernels/cuda/check.cuh"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reply.cuh"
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
  OPWHEEL_PORTABLE static Part none() { return {INT64_MAX, INT64_MIN, true, 0}; }

  int64_t lowest, highest;
  bool sorted;
  int64_t longest_step;
};

struct Merge {
  OPWHEEL_PORTABLE Part operator()(Part a, Part b) const {
    return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest), a.sorted && b.sorted,
            std::max(a.longest_step, b.longest_step)};
  }
};

__global__ void summarize_parts(const int64_t* index, int64_t count, int64_t length, Part* parts) {
  Part own = Part::none();
  in_batches(
      each_thread(count),
      [&](int64_t i) { return Pack<int64_t, 2>{{index[i > 0 ? i - 1 : 0], index[i]}}; },
      [&](int64_t i, Pack<int64_t, 2> pair) {
        const bool is_sorted = own.sorted && (pair.at[0] <= pair.at[1] || i % length == 0);
        // It wraps only for values that no pointers have.
        const uint64_t step = static_cast<uint64_t>(pair.at[1]) - static_cast<uint64_t>(pair.at[0]);
        own = Merge{}(own, {pair.at[1], pair.at[1], is_sorted, static_cast<int64_t>(step)});
      });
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

constexpr int64_t kMembersPerWarp = 8 * kWarp;

// A warp first narrows the search to the groups of its members.
__global__ void find_groups(const int64_t* ptr, int64_t groups, int64_t count, int64_t* index) {
  for (const int64_t warp : each_warp(divide_up(count, kMembersPerWarp))) {
    const int64_t first = warp * kMembersPerWarp, last = std::min(first + kMembersPerWarp, count);
    const int64_t end =
        group_found_together(ptr, groups, lane() < kWarp / 2 ? first : last - 1, kWarp / 2);
    const int64_t low = std::max<int64_t>(from_lane(end, 0), 0), high = from_lane(end, kWarp - 1);
    for (const int64_t member : Strided{first + lane(), kWarp, last}) {
      const int64_t group = group_of(ptr + low, (high < 0 ? groups : high + 1) - low, member);
      index[member] = group < 0 ? -1 : low + group;
    }
  }
}

}  // namespace

IndexSummary summarize(const int64_t* index, int64_t rows, int64_t length) {
  // The host has to wait for the answer anyway, and merges this many at no cost.
  constexpr int64_t kMostParts = 512;
  static_assert(kMostParts * sizeof(Part) <= Reply::kBytes);
  const int64_t count = rows * length;
  const int64_t parts = grid_size(std::min(divide_up(count, kBatch * kBlock), kMostParts), kBlock);
  const Reply reply;
  launch_blocks(summarize_parts, parts, kBlock, index, count, length, reply.as<Part>());
  reply.wait();
  const Part whole =
      std::accumulate(reply.as<Part>(), reply.as<Part>() + parts, Part::none(), Merge{});
  return {whole.lowest, whole.highest, whole.sorted, whole.longest_step};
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
  launch_warps(find_groups, divide_up(count, kMembersPerWarp), ptr, groups, count, index);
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

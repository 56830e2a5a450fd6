#include "kernels/cuda/check.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/points/stepper.h"

namespace opwheel::kernels::cuda {
namespace {

// These two are also the Stepper's way to search a row.
struct ThreadPerWalk {
  __device__ static Strided each(int64_t walks) { return each_thread(walks); }
  __device__ static bool writes() { return true; }

  OPWHEEL_PORTABLE bool operator()(const int64_t* first, const int64_t* last, int64_t node) const {
    while (first < last && *first != node) ++first;
    return first < last;
  }
};

// All lanes draw the same numbers and take the same steps, and share only the searches out.
struct WarpPerWalk {
  __device__ static Strided each(int64_t walks) { return each_warp(walks); }
  __device__ static bool writes() { return lane() == 0; }

  __device__ bool operator()(const int64_t* first, const int64_t* last, int64_t node) const {
    for (int64_t i = lane(); i - lane() < last - first; i += kWarp) {
      if (ballot(i < last - first && first[i] == node)) return true;
    }
    return false;
  }
};

template <class Team>
__global__ void take_walks(Walks walks, int64_t* nodes, int64_t* edges, int* failed) {
  Stepper<Team> stepper(walks);
  for (const int64_t walk : Team::each(walks.count)) {
    int64_t* const path = nodes + walk * (walks.length + 1);
    int64_t previous = -1, node = walks.start[walk];
    if (Team::writes()) path[0] = node;
    for (int64_t step = 0; step < walks.length; ++step) {
      const int64_t edge = stepper.choose(walk, step, previous, node);
      previous = node;
      if (edge >= 0) node = stepper.target(edge);
      if (Team::writes()) {
        edges[walk * walks.length + step] = edge;
        path[step + 1] = node;
      }
    }
  }
  if (stepper.met_fault()) *failed = 1;
}

}  // namespace

bool random_walk(const Walks& walks, int64_t* nodes, int64_t* edges) {
  // Walks favour nodes with many edges, so they meet far longer rows than the mean.
  constexpr int64_t kMeanDegreeForWarps = 16;
  if (walks.count == 0) return true;
  const Check check;
  if (walks.is_biased() && walks.edges >= kMeanDegreeForWarps * walks.nodes) {
    launch_warps(take_walks<WarpPerWalk>, walks.count, walks, nodes, edges, check.failed());
  } else {
    launch_threads(take_walks<ThreadPerWalk>, walks.count, walks, nodes, edges, check.failed());
  }
  return walks.is_checked || check.passed();
}
OPWHEEL_CUDA_TWIN(random_walk);

}  // namespace opwheel::kernels::cuda

// Farthest point sampling.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/points/clouds.h"

namespace opwheel::kernels {

// Cloud c fills out[out_ptr[c]], ..., out[out_ptr[c + 1] - 1], which are no more than its points.
// Without a seed, it starts from its first point. `out_ptr` and `seed` are on the host.
//
// Note [Repeated samples]
// Once every point coincides with a sample all distances tie at 0, and a search gives the cloud's
// first point at each step. No other point can come twice. So the searches need not know what is
// taken: a last pass puts the points that are left in place of those repeats, lowest first.
void fps(const Clouds& clouds, const int64_t* out_ptr, const uint64_t* seed, int64_t* out);

// The first sample of each cloud is given.
void sample_extreme_clouds(const Clouds& clouds, const int64_t* out_ptr, int64_t* out);

// For each place of one level of the tree: the point below it that is furthest from the samples.
struct Furthest {
  void* distances;
  int64_t* ids;  // null for the level of points
};

// `out[0]` is given. `levels` is workspace, with one item for each level of the tree.
template <Isa>
void sample_cloud(const TreeView& tree, const void* points, const Furthest* levels, int64_t count,
                  int64_t* out);

}  // namespace opwheel::kernels

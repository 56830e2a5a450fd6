// Shares a warp's lanes out over groups of rows.
//
// A team works on one group and one tile of its columns. Neighbouring lanes take neighbouring
// columns, so that their loads coalesce. Where rows are too narrow to fill a warp, the other lanes
// take slices of the group's members, or, if groups are short too, other groups.
#pragma once

#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {

struct Seat {
  bool active;  // an idle lane must still join the shuffles
  int64_t group, column;
  int slice;  // the lane takes every `slices`th member, from this one
};

struct Teams {
  // A column is whatever one lane loads at once.
  Teams(int64_t groups, int64_t columns, int64_t members_per_group)
      : groups(groups), columns(columns) {
    while (column_lanes < kWarp && column_lanes < columns) column_lanes *= 2;
    tiles = divide_up(columns, column_lanes);
    // Once the device is full, a slice must have enough members to pay for finding its seat.
    constexpr int64_t kEnoughWarps = 4096, kFewestMembers = 4;
    while (size() < kWarp &&
           2 * slices * (warps() < kEnoughWarps ? 1 : kFewestMembers) <= members_per_group) {
      slices *= 2;
    }
  }

  OPWHEEL_PORTABLE int size() const { return column_lanes * slices; }
  OPWHEEL_PORTABLE int64_t warps() const { return divide_up(groups * tiles * size(), kWarp); }

  // `warp` comes from each_warp(warps()). One tile is done before the next, so that rows which
  // several groups share stay in the cache.
  __device__ Seat seat(int64_t warp) const {
    const int64_t team = (warp * kWarp + lane()) >> __popc(size() - 1);
    const int64_t tile = team < groups ? 0 : team / groups;
    const int64_t column = tile * column_lanes + (lane() & (column_lanes - 1));
    return {column < columns, team - tile * groups, column,
            (lane() & (size() - 1)) >> __popc(column_lanes - 1)};
  }

  template <class T, class Combine>
  __device__ T across_slices(T value, Combine combine) const {
    return warp_reduce(value, combine, size(), column_lanes);
  }

  int64_t groups, columns, tiles;
  int column_lanes = 1, slices = 1;
};

}  // namespace opwheel::kernels::cuda

// One sum for each of many items, such as a dot product for each entry of a matrix. Neighbouring
// lanes share an item's terms, and add them in a fixed order.
//
// `Sums` is a plain struct:
//   T share(int64_t item, int first, int step) const;  // of the terms first, first + step, ...
//   void store(int64_t item, T sum) const;
#pragma once

#include "kernels/cuda/warp.cuh"

namespace opwheel::kernels::cuda {
namespace {

template <class Sums>
__global__ void sum_shares(Sums sums, int64_t items, int lanes) {
  const int items_per_warp = kWarp / lanes, first = lane() % lanes;
  for (const int64_t warp : each_warp(divide_up(items, items_per_warp))) {
    const int64_t item = warp * items_per_warp + lane() / lanes;
    using Sum = decltype(sums.share(item, first, lanes));
    const Sum share = item < items ? sums.share(item, first, lanes) : Sum{};
    const Sum sum = warp_reduce(share, Plus{}, lanes);
    if (item < items && first == 0) sums.store(item, sum);
  }
}

// `fewest_lanes` fill a sector of memory. Past that, several loads per lane beat more shuffles.
template <class Sums>
void sum_per_item(const Sums& sums, int64_t items, int64_t terms_per_item, int fewest_lanes = 8) {
  int lanes = 1;
  while (lanes < kWarp && (lanes < fewest_lanes ? lanes : 4 * lanes) < terms_per_item) lanes *= 2;
  launch_warps(sum_shares<Sums>, divide_up(items, kWarp / lanes), sums, items, lanes);
}

}  // namespace
}  // namespace opwheel::kernels::cuda

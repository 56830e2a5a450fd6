// Gradients in which few bins bear on each plane. A block sums a tile of a plane in shared memory,
// and looks at all of those bins. That spares a float64 copy of the map, which would take longer.
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/vision/roi_bins.cuh"

namespace opwheel::kernels::cuda {
namespace {

constexpr int kTilePixels = 4096;

// Each tile looks at the bins of all images, and a bin may go through all its rows for each tile.
inline bool suits_tiles(const Pooling& problem, int64_t bins_per_plane) {
  constexpr int64_t kMostTilesPerPlane = 32, kFewImages = 4;
  const int64_t pixels = problem.height * problem.width;
  if (call().deterministic || pixels > kMostTilesPerPlane * kTilePixels) return false;
  return bins_per_plane <= kTilePixels / 2 &&
         (problem.images <= kFewImages || bins_per_plane <= pixels);
}

struct Tile {
  template <class W>
  __device__ void add(int pixel, W term) const {
    if (pixel >= first && pixel < last) atomic_add(sums + (pixel - first), double{term});
  }

  int64_t image, channel;
  int first, last;  // pixels of the plane
  double* sums;
};

// `bins.spread(tile)` is called by all threads.
template <class Bins, class W>
__global__ void sum_tiles(Pooling problem, Bins bins, int tiles_per_plane, W* __restrict__ map) {
  __shared__ double sums[kTilePixels];
  const int pixels = static_cast<int>(problem.height * problem.width);
  for (const int64_t tile : each_block(problem.images * problem.channels * tiles_per_plane)) {
    const int64_t plane = tile / tiles_per_plane, image = plane / problem.channels;
    const int first = static_cast<int>(tile - plane * tiles_per_plane) * kTilePixels;
    const int size = std::min(pixels - first, int{kTilePixels});
    for (int i = threadIdx.x; i < size; i += kBlock) sums[i] = 0;
    __syncthreads();
    bins.spread(problem, Tile{image, plane - image * problem.channels, first, first + size, sums});
    __syncthreads();
    for (int i = threadIdx.x; i < size; i += kBlock) {
      map[plane * pixels + first + i] = static_cast<W>(sums[i]);
    }
  }
}

template <class Bins, class W>
void sum_in_tiles(const Pooling& problem, const Bins& bins, W* map) {
  const int64_t tiles_per_plane = divide_up(problem.height * problem.width, kTilePixels);
  launch_blocks(sum_tiles<Bins, W>, problem.images * problem.channels * tiles_per_plane, kBlock,
                problem, bins, tiles_per_plane, map);
}

// A position-sensitive plane has one bin of each roi.
template <class Span, class W = typename Span::Weight>
struct SensitiveBins {
  __device__ void spread(const Pooling& problem, const Tile& tile) const {
    // Those that reach the tile are listed first, so that their threads lie together.
    __shared__ int near[kTilePixels / 2], count;
    const int width = static_cast<int>(problem.width);
    const int top = tile.first / width, bottom = (tile.last - 1) / width;
    const int64_t bin = tile.channel % problem.bins(), y = bin / problem.pooled_width;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    in_batches(
        {threadIdx.x, kBlock, problem.roi_count},
        [&](int64_t roi) {
          const Window<int> rows = spans[roi * spans_per_roi(problem) + y].reach;
          return (image_of<W>(problem, roi) == tile.image) & (rows.first <= bottom) &
                 (top < rows.last);
        },
        [&](int64_t roi, bool is_near) {
          if (is_near) near[atomicAdd(&count, 1)] = static_cast<int>(roi);
        });
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += kBlock) {
      const Bin<Span> taps(problem, spans, near[i], bin);
      const W grad = pooled[near[i] * problem.channels + tile.channel];
      taps.rows.for_each_tap([&](int row, W row_weight) {
        if (row < top || row > bottom) return;
        taps.columns.for_each_tap([&](int column, W weight) {
          tile.add(row * width + column, grad * row_weight * weight);
        });
      });
    }
  }

  const Span* spans;
  const W* pooled;
};

}  // namespace
}  // namespace opwheel::kernels::cuda

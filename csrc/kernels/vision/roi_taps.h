// What roi.cpp prepares for roi_simd.cpp.
//
// Note [Taps]
// A bin averages bilinear samples on a grid, and both the grid and the interpolation are products
// of one factor per axis. So a bin is a weighted sum over (row, column) pairs, with a short list of
// "taps" per axis. The lists serve every channel, and the backward pass too. A window of whole
// pixels is such a product as well. A rotated bin is none: it has one row, of weight 1, and its
// "columns" are pixels from anywhere in the map.
#pragma once

#include "kernels/common/cpu.h"
#include "kernels/vision/roi.h"

namespace opwheel::kernels {

template <class W>
struct Tap {
  int64_t pixels;  // a column, or a row times the map's width
  W weight;
};

template <class W>
struct TapRange {
  const Tap<W>*first, *last;

  const Tap<W>* begin() const { return first; }
  const Tap<W>* end() const { return last; }
  int64_t size() const { return last - first; }
};

// Each roi has its lists of rows and then those of columns: pooled_height and pooled_width of them,
// or if it is rotated, one and a list for each bin. List i is taps[starts[i]], ...,
// taps[starts[i + 1] - 1].
struct TapLists {
  const void* taps;  // Tap<Wide<T>>
  const int64_t* starts;
  int64_t row_lists, lists_per_roi;
};

// In a tile, each pixel's channels lie together, widened, in one cache line.
constexpr int64_t kTilePixelBytes = 64;

// Some channels of one image, with the rois that lie on it.
struct RoiTask {
  int64_t image;
  int64_t first_channel, channel_count;
  const int64_t* rois;
  int64_t roi_count;
  void* map_tile;               // workspace for height * width pixels
  void* bin_tile;               // workspace for a pixel for each bin, and with an argmax for two
  double* wide_tile = nullptr;  // for long sums of a gradient: a map_tile of doubles
};

// Copies the task's channels into a tile and pools from there.
template <Isa>
void pool_through_tile(const Pooling& problem, TapLists lists, const RoiTask& task, const void* map,
                       void* pooled);

// Pools from the map where it lies, for any number of channels; needs no map_tile.
template <Isa>
void pool_in_place(const Pooling& problem, TapLists lists, const RoiTask& task, const void* map,
                   void* pooled);

// Adds up the task's channels of the gradient in a tile, and writes them to the map. With one
// channel, a tile's pixel is one element.
template <Isa>
void spread_through_tile(const Pooling& problem, TapLists lists, const RoiTask& task,
                         const void* pooled, void* map);

}  // namespace opwheel::kernels

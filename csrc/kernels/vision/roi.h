// Pools regions of a map into grids of bins, forward and backward.
#pragma once

#include <cstdint>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// Which pixels a bin reads.
enum class Binning {
  Bilinear,      // samples on a grid: roi_align and ps_roi_align
  ClosedWindow,  // whole pixels, the roi's far corner included: roi_pool
  OpenWindow,    // whole pixels, without that corner or the map's last row and column: ps_roi_pool
  Rotated,       // samples on a turned grid: roi_align_rotated
};

// A roi is image, x1, y1, x2, y2; or if it is rotated, image, cx, cy, width, height, degrees.
OPWHEEL_PORTABLE constexpr int roi_fields(Binning binning) {
  return binning == Binning::Rotated ? 6 : 5;
}

// A float sum of this many terms is within 8e-6 of their magnitudes' sum. Longer ones are
// taken in double.
constexpr int kMostFloatTerms = 255;

// The map is [images, channels, height, width], and the pooled tensor
// [roi_count, channels, pooled_height, pooled_width].
struct Pooling {
  DType dtype;
  int64_t images, channels, height, width;
  bool channels_last;  // of the map, in the forward pass
  int64_t roi_count;
  const void* rois;  // [roi_count, roi_fields] of the wide dtype
  int64_t pooled_height, pooled_width;
  double spatial_scale;
  Binning binning;
  int64_t sampling_ratio = 0;  // for Bilinear and Rotated
  bool aligned = false;
  // Shaped like the pooled tensor. With it, a bin is the maximum of its pixels and not their mean,
  // and this gets the winner's place in its plane, or -1.
  int32_t* argmax = nullptr;

  OPWHEEL_PORTABLE int64_t bins() const { return pooled_height * pooled_width; }
  int64_t map_size() const { return images * channels * height * width; }
  // Not for the position-sensitive kernels, whose pooled tensor has fewer channels.
  int64_t pooled_size() const { return roi_count * channels * bins(); }
};

// Whether each roi's batch index is in [0, images), and no rotated one has a negative side. The
// other kernels rely on it.
bool rois_are_valid(DType dtype, Binning binning, const void* rois, int64_t count, int64_t images);

template <class W>
OPWHEEL_PORTABLE bool fits_batch(W image, int64_t images) {
  return image >= 0 && image < static_cast<double>(images);
}

template <class W>
OPWHEEL_PORTABLE bool is_valid_roi(Binning binning, const W* roi, int64_t images) {
  return fits_batch(roi[0], images) && !(binning == Binning::Rotated && (roi[3] < 0 || roi[4] < 0));
}

void pool_rois(const Pooling& problem, const void* map, void* pooled);

// On CUDA, and for rotated rois, it needs a wide dtype.
void roi_align_backward(const Pooling& problem, const void* pooled, void* map);

// Needs a wide dtype. Gives false if an argmax lies outside its plane.
bool roi_pool_backward(const Pooling& problem, const void* pooled, void* map);

// Position-sensitive: each bin has channels of its own, so the pooled tensor has
// channels / bins() channels. The backward pass needs a wide dtype.
void ps_pool_rois(const Pooling& problem, const void* map, void* pooled);
void ps_pool_rois_backward(const Pooling& problem, const void* pooled, void* map);

// Fills each row of [roi_count, channels] with 0, 1, 2 and so on.
void number_channels(int64_t roi_count, int64_t channels, int32_t* numbers);

}  // namespace opwheel::kernels

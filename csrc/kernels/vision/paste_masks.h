// Resizes masks to their boxes, and lays each into an image of zeros.
#pragma once

#include <math.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/common/dtype.h"
#include "kernels/common/portable.h"

namespace opwheel::kernels {

// The masks are [count, mask_height, mask_width], and the images [count, height, width].
struct Pasting {
  DType dtype;
  int64_t count, mask_height, mask_width, padding, height, width;
  DType box_dtype;    // float32 or float64
  const void* boxes;  // [count, 4]: x1, y1, x2, y2
};

// The masks have the wide dtype. Neither kernel takes a result that is empty.
void paste_masks(const Pasting& problem, const void* masks, void* images);
// Needs a wide dtype.
void paste_masks_backward(const Pasting& problem, const void* images, void* masks);

// The two places in a mask that a pixel lies between. Either may be in the padding.
struct Blend {
  OPWHEEL_PORTABLE bool reads(int64_t place) const { return low == place || high == place; }
  OPWHEEL_PORTABLE double share_of(int64_t place) const {
    return (low == place ? 1 - fraction : 0) + (high == place ? fraction : 0);
  }

  int64_t low, high;
  double fraction;
};

// One axis of a box.
class PasteAxis {
 public:
  OPWHEEL_PORTABLE PasteAxis(const Pasting& problem, int64_t box, bool is_vertical)
      : size_(is_vertical ? problem.mask_height : problem.mask_width), padding_(problem.padding) {
    const int64_t at = 4 * box + is_vertical;
    const double end = problem.box_dtype == DType::Float32 ? widen<float>(problem, at)
                                                           : widen<double>(problem, at);
    step_ = static_cast<double>(size_ + 2 * padding_) / (end - start_ + 1);
    if (size_ == 0 || !isfinite(end - start_) || end < start_) return;
    const double limit = static_cast<double>(is_vertical ? problem.height : problem.width);
    first = clamped(start_, 0, limit), last = clamped(end + 1, 0, limit);
  }

  OPWHEEL_PORTABLE Blend at(int64_t pixel) const {
    const int64_t highest = size_ + 2 * padding_ - 1;
    const double position = step_ * (static_cast<double>(pixel) - start_ + 0.5) - 0.5;
    const double within = fmin(fmax(position, 0.0), static_cast<double>(highest));
    const auto low = static_cast<int64_t>(within);
    return {low - padding_, std::min(low + 1, highest) - padding_,
            within - static_cast<double>(low)};
  }

  OPWHEEL_PORTABLE bool is_in_mask(int64_t place) const { return place >= 0 && place < size_; }

  // Of the pixels that read a place, one at or before the first, or one after the last.
  OPWHEEL_PORTABLE int64_t bound_of_readers(int64_t place, bool is_after) const {
    const double side = is_after ? 1 : -1, position = static_cast<double>(place + padding_) + side;
    return clamped((position + 0.5) / step_ + start_ + 2 * side, static_cast<double>(first),
                   static_cast<double>(last));
  }

  int64_t first = 0, last = 0;  // the pixels of the image that it covers

 private:
  // The box grows as the mask does by its padding, and gives its last pixel. The edges are rounded
  // in the boxes' dtype and then towards 0, as torchvision's are.
  template <class B>
  OPWHEEL_PORTABLE double widen(const Pasting& problem, int64_t at) {
    const B* edges = static_cast<const B*>(problem.boxes) + at;
    const double side = static_cast<double>(std::max<int64_t>(problem.mask_width, 1));
    const B scale = static_cast<B>((side + 2 * static_cast<double>(padding_)) / side);
    const B half = (edges[2] - edges[0]) / 2 * scale, middle = (edges[2] + edges[0]) / 2;
    start_ = std::trunc(middle - half);
    return std::trunc(middle + half);
  }

  OPWHEEL_PORTABLE static int64_t clamped(double pixel, double lowest, double highest) {
    return static_cast<int64_t>(fmin(fmax(pixel, lowest), highest));
  }

  int64_t size_, padding_;
  double start_, step_;
};

}  // namespace opwheel::kernels

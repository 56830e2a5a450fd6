// The IoU of every pair from two sets of boxes, and its gradient.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

// A box is x1, y1, x2, y2; or if `rotated`, cx, cy, width, height, degrees. The IoUs are
// [batches, count1, count2].
struct BoxPairs {
  DType dtype;  // float32 or float64
  bool rotated;
  int64_t batches, count1, count2;
  const void* boxes1;
  const void* boxes2;
};

void box_iou(const BoxPairs& pairs, void* ious);
void box_iou_backward(const BoxPairs& pairs, const void* iou_grad, void* grad1, void* grad2);

// For upright boxes. `planes` is boxes2 as [batches, 4, count2], and rows count through all
// batches.
template <Isa>
void iou_rows(const BoxPairs& pairs, const void* planes, int64_t first_row, int64_t last_row,
              void* ious);

}  // namespace opwheel::kernels

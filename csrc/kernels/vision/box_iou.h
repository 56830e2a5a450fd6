// The IoU of every pair from two sets of boxes, and its gradient.
#pragma once

#include <cstdint>

#include "kernels/common/cpu.h"
#include "kernels/common/dtype.h"

namespace opwheel::kernels {

struct BoxSet {
  const void* rows;
  const int64_t* integers;  // optional: what `rows` were rounded from
};

// A box is x1, y1, x2, y2; or if `rotated`, cx, cy, width, height, degrees. The IoUs are
// [batches, count1, count2].
struct BoxPairs {
  DType dtype;  // float32 or float64
  bool rotated;
  int64_t batches, count1, count2;
  BoxSet boxes1, boxes2;
};

void box_iou(const BoxPairs& pairs, void* ious);
void box_iou_backward(const BoxPairs& pairs, const void* iou_grad, void* grad1, void* grad2);

// Whether all of `count` upright boxes are ordinary: see exact_box.h.
template <Isa>
bool are_ordinary(DType dtype, const void* boxes, int64_t count);

// For ordinary upright boxes. `planes` is boxes2 as [batches, 4, count2], and rows count through
// all batches.
template <Isa>
void iou_rows(const BoxPairs& pairs, const void* planes, int64_t first_row, int64_t last_row,
              void* ious);

}  // namespace opwheel::kernels

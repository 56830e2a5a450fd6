// Reads a box of either set, in the form that a kernel wants.
#pragma once

#include <type_traits>

#include "kernels/vision/box_iou.h"
#include "kernels/vision/exact_box.h"
#include "kernels/vision/rotated_box.h"

namespace opwheel::kernels {
namespace {

template <class Box, class T>
OPWHEEL_PORTABLE inline Box read_box(BoxSet set, int64_t position) {
  const T* row = static_cast<const T*>(set.rows) + Box::kFields * position;
  const int64_t* integers = set.integers ? set.integers + Box::kFields * position : nullptr;
  if constexpr (std::is_same_v<Box, RotatedBox>) {
    return integers ? Box::of_integers(integers) : Box(row);
  } else if constexpr (std::is_same_v<Box, ExactBox<T>>) {
    return Box(row, integers);
  } else {
    return Box(row);
  }
}

}  // namespace
}  // namespace opwheel::kernels

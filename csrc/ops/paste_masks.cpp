// paste_masks.
#include "kernels/vision/paste_masks.h"

#include "ops/checks.h"
#include "ops/table_lines.h"
#include "ops/tensors.h"

namespace opwheel::ops {
namespace {

constexpr int64_t kLargestPadding = INT32_MAX;

// `planes` are the masks, or the images. Gives the boxes contiguous, in float32 or float64.
Tensor checked_boxes(std::string_view name, const Tensor& planes, const Tensor& boxes,
                     int64_t padding) {
  check_floating(name, planes);
  check_rank(name, planes, 4);
  check_shape(name, planes, with_size(planes.shape(), 1, 1));
  check_real("boxes", boxes);
  check_shape("boxes", boxes, {planes.size(0), 4});
  check_between("padding", padding, 0, kLargestPadding);
  return dense(boxes, boxes.dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
}

kernels::Pasting problem_of(const Tensor& masks, const Tensor& boxes, int64_t padding,
                            const Tensor& images) {
  return {images.dtype(), masks.size(0),  masks.size(2), masks.size(3), padding,
          images.size(2), images.size(3), boxes.dtype(), boxes.data()};
}

Tensor paste_masks(const Tensor& masks, const Tensor& boxes, int64_t image_height,
                   int64_t image_width, int64_t padding) {
  const Tensor edges = checked_boxes("masks", masks, boxes, padding);
  check_size("image_height", image_height);
  check_size("image_width", image_width);
  const Tensor images = allocate({masks.size(0), 1, image_height, image_width}, masks.dtype());
  if (images.numel() == 0) return images;
  OPWHEEL_KERNEL(paste_masks)(problem_of(masks, edges, padding, images),
                              dense(masks, wide(masks.dtype())).data(), images.data());
  return images;
}

Tensor paste_masks_backward(const Tensor& pasted, const Tensor& boxes, int64_t mask_height,
                            int64_t mask_width, int64_t padding) {
  const Tensor edges = checked_boxes("pasted", pasted, boxes, padding);
  check_size("mask_height", mask_height);
  check_size("mask_width", mask_width);
  const Tensor images = dense(pasted, wide(pasted.dtype()));
  const Tensor masks = allocate({pasted.size(0), 1, mask_height, mask_width}, images.dtype());
  if (masks.numel() > 0) {
    OPWHEEL_KERNEL(paste_masks_backward)(problem_of(masks, edges, padding, images), images.data(),
                                         masks.data());
  }
  return dense(masks, pasted.dtype());
}

constexpr GradientText kFixedBoxes = {"boxes", "None"};

constexpr void add_ops(TableLines& table) {
  table
      .op<paste_masks>(
          "opwheel::paste_masks(Tensor masks, Tensor boxes, SymInt image_height, "
          "SymInt image_width, int padding=1) -> Tensor",
          {{"masks", "_paste_masks_backward(grad, boxes, masks.size(2), masks.size(3), padding)"},
           kFixedBoxes})
      .linear_in("masks")
      .gives("pasted",
             "Resizes each of masks [K, 1, h, w] to its box x1, y1, x2, y2, in an image of zeros.");
  table
      .op<paste_masks_backward>(
          "opwheel::_paste_masks_backward(Tensor pasted, Tensor boxes, SymInt mask_height, "
          "SymInt mask_width, int padding) -> Tensor",
          {{"pasted", "paste_masks(grad, boxes, pasted.size(2), pasted.size(3), padding)"},
           kFixedBoxes})
      .linear_in("pasted");
}

}  // namespace

extern constexpr OpFile paste_masks_ops = op_file<add_ops>;

}  // namespace opwheel::ops

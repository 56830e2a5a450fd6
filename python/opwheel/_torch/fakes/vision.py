"""The vision family."""

from __future__ import annotations

import torch
from torch import Tensor

from .shapes import (
    BadShapeError,
    check_rank,
    contiguous_like,
    fake,
    indices,
    like_if,
    size_from_values,
)


@fake("nms", "batched_nms", "nms_rotated", "_nms_rotated_as_detectron2")
def nms(boxes: Tensor, *_: object) -> Tensor:
    return indices(boxes, [size_from_values()])


def _iou_dtype(boxes1: Tensor, boxes2: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (boxes1.dtype, boxes2.dtype) else torch.float32


@fake("box_iou", "box_iou_rotated")
def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    check_rank("boxes1", boxes1, 2, or_more=True)
    check_rank("boxes2", boxes2, boxes1.dim())
    shape = [*boxes1.shape[:-1], boxes2.size(-2)]
    return boxes1.new_empty(shape, dtype=_iou_dtype(boxes1, boxes2))


@fake("_box_iou_backward", "_box_iou_rotated_backward")
def box_iou_backward(out_grad: Tensor, *pair: Tensor) -> tuple[Tensor, ...]:
    return tuple(
        boxes.new_empty(boxes.shape, dtype=None if boxes.is_floating_point() else torch.float64)
        for boxes in pair
    )


@fake("roi_align", "roi_align_rotated")
def roi_align(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, *_: object
) -> Tensor:
    check_rank("input", input, 4)
    check_rank("rois", rois, 2)
    return input.new_empty([rois.size(0), input.size(1), height, width])


@fake("roi_pool")
def roi_pool(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int
) -> tuple[Tensor, Tensor]:
    pooled = roi_align(input, rois, scale, height, width)
    return pooled, pooled.new_empty(pooled.shape, dtype=torch.int32)


@fake("ps_roi_align", "ps_roi_pool")
def ps_roi_pool(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, *_: object
) -> tuple[Tensor, Tensor]:
    check_rank("input", input, 4)
    check_rank("rois", rois, 2)
    if height * width == 0:
        raise BadShapeError(f"pooled_height * pooled_width is {height} * {width}, which is 0")
    shape = [rois.size(0), input.size(1) // (height * width), height, width]
    return input.new_empty(shape), input.new_empty(shape, dtype=torch.int32)


@fake("_roi_align_backward", "_roi_align_rotated_backward", "_roi_pool_backward")
def roi_backward(
    pooled: Tensor, rois: Tensor, _scale: object, images: int, height: int, width: int, *_: object
) -> Tensor:
    return pooled.new_empty([images, pooled.size(1), height, width])


@fake("_ps_roi_align_backward", "_ps_roi_pool_backward")
def ps_roi_backward(
    pooled: Tensor, rois: Tensor, scale: float, images: int, height: int, width: int, *_: object
) -> Tensor:
    channels = pooled.size(1) * pooled.size(2) * pooled.size(3)
    return pooled.new_empty([images, channels, height, width])


@fake("paste_masks", "_paste_masks_backward")
def paste_masks(masks: Tensor, boxes: Tensor, height: int, width: int, padding: int) -> Tensor:
    check_rank("masks", masks, 4)
    return masks.new_empty([masks.size(0), 1, height, width])


@fake("ms_deform_attn")
def ms_deform_attn(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    check_rank("value", value, 4)
    check_rank("sampling_locations", locations, 6)
    return value.new_empty([value.size(0), locations.size(1), value.size(2) * value.size(3)])


@fake("_ms_deform_attn_backward")
def ms_deform_attn_backward(
    out_grad: Tensor, value: Tensor, shapes: Tensor, starts: Tensor, *others: Tensor
) -> tuple[Tensor, ...]:
    return tuple(map(contiguous_like, (value, *others)))


@fake("deform_conv2d")
def deform_conv2d(input: Tensor, offset: Tensor, weight: Tensor, *_: object) -> Tensor:
    for name, tensor in ("input", input), ("offset", offset), ("weight", weight):
        check_rank(name, tensor, 4)
    return input.new_empty([input.size(0), weight.size(0), *offset.shape[2:]])


@fake("_deform_conv2d_backward")
def deform_conv2d_backward(
    out_grad: Tensor, input: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None, *_: object
) -> tuple[Tensor | None, ...]:
    return contiguous_like(input), contiguous_like(offset), like_if(True, mask)


@fake("_deform_conv2d_weight_backward")
def deform_conv2d_weight_backward(
    out_grad: Tensor, input: Tensor, offset: Tensor, weight: Tensor, *_: object
) -> tuple[Tensor, Tensor]:
    return contiguous_like(weight), weight.new_empty(weight.shape[:1])

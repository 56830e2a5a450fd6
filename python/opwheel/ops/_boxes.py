"""Areas, overlaps and filters of boxes. Unless a format is named, a box is x1, y1, x2, y2."""

from typing import Tuple

import torch
from torch import Tensor

from .._compiling import is_recorded
from ._box_formats import box_convert, check_boxes, is_rotated, is_upright, widened
from ._dtypes import as_wide_float

_PAIRS_IN_STRIP = 2**17


def _first_four(op: str, boxes: Tensor) -> Tensor:
    """Detectors often keep a score or a class in further columns."""
    has_more = boxes.dim() > 0 and boxes.size(-1) > 4
    corners = boxes[..., :4] if has_more else boxes
    check_boxes(op, "boxes", corners, "xyxy")
    return corners


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The area of each box of [..., 4], in 32 bits or more. `fmt` is "xyxy", "xywh" or "cxcywh"."""
    if not is_upright(fmt):
        raise ValueError(f"opwheel::box_area: fmt must be xyxy, xywh or cxcywh, but is '{fmt}'")
    wide = widened(_first_four("box_area", boxes))
    sides = wide[..., 2:] - wide[..., :2] if fmt == "xyxy" else wide[..., 2:]
    return sides[..., 0] * sides[..., 1]


def _in_one_batch(boxes1: Tensor, boxes2: Tensor) -> Tuple[Tensor, Tensor]:
    if min(boxes1.dim(), boxes2.dim()) < 2 or max(boxes1.dim(), boxes2.dim()) == 2:
        return boxes1, boxes2
    batch = list(torch.broadcast_tensors(boxes1[..., :0, :0], boxes2[..., :0, :0])[0].shape[:-2])
    return boxes1.expand(batch + [-1, -1]), boxes2.expand(batch + [-1, -1])  # noqa: RUF005


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou` for rows of cx, cy, width, height and an anticlockwise angle in degrees.

    A box that has no area or is not finite overlaps nothing.
    """
    boxes1, boxes2 = _in_one_batch(boxes1, boxes2)
    return torch.ops.opwheel.box_iou_rotated(boxes1, boxes2)


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The intersection over the union of every pair.

    Args:
        boxes1: [..., N, 4].
        boxes2: [..., M, 4]. The leading dimensions are broadcast.
        fmt: Any format of `box_convert`, the rotated ones included.

    Returns:
        [..., N, M], in float32; or in float64 if either input is.
    """
    if fmt != "xyxy":
        check_boxes("box_iou", "boxes1", boxes1, fmt)
        check_boxes("box_iou", "boxes2", boxes2, fmt)
        native = "cxcywhr" if is_rotated(fmt) else "xyxy"
        boxes1 = box_convert(as_wide_float(boxes1), fmt, native)
        boxes2 = box_convert(as_wide_float(boxes2), fmt, native)
    if is_rotated(fmt):
        return box_iou_rotated(boxes1, boxes2)
    boxes1, boxes2 = _in_one_batch(boxes1, boxes2)
    return torch.ops.opwheel.box_iou(boxes1, boxes2)


def _generalized(iou: Tensor, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    rows, columns = boxes1.to(iou.dtype).unsqueeze(-2), boxes2.to(iou.dtype).unsqueeze(-3)
    union = (box_area(rows) + box_area(columns)) / (1 + iou)
    width = torch.max(rows[..., 2], columns[..., 2]) - torch.min(rows[..., 0], columns[..., 0])
    height = torch.max(rows[..., 3], columns[..., 3]) - torch.min(rows[..., 1], columns[..., 1])
    return iou - 1 + union / (width.clamp(min=0) * height.clamp(min=0))


def _generalized_in_strips(iou: Tensor, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """So the temporaries stay small, and in the cache."""
    rows = max(1, iou.size(-2) * _PAIRS_IN_STRIP // iou.numel())
    if iou.requires_grad:
        strips = zip(iou.split(rows, -2), boxes1.split(rows, -2))
        return torch.cat([_generalized(*strip, boxes2) for strip in strips], -2)
    for first in range(0, iou.size(-2), rows):
        strip, boxes = (each[..., first : first + rows, :] for each in (iou, boxes1))
        # Under vmap autograd may be recording all the same, and keep what it is given.
        strip.copy_(_generalized(strip.clone(), boxes, boxes2))
    return iou


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of each pair's bounding box that neither covers."""
    iou = box_iou(boxes1, boxes2)
    if not torch.jit.is_scripting():
        is_eager = not is_recorded() and type(iou) is Tensor
        if is_eager and iou.device.type == "cpu" and iou.numel() > _PAIRS_IN_STRIP:
            return _generalized_in_strips(iou, boxes1, boxes2)
    return _generalized(iou, boxes1, boxes2)


def clip_boxes_to_image(boxes: Tensor, size: Tuple[int, int]) -> Tensor:
    """Move corners, x and y in turn, into an image whose `size` is its height and width."""
    if boxes.dim() == 0 or boxes.size(-1) % 2 != 0:
        raise ValueError(
            "opwheel::clip_boxes_to_image: boxes must hold x and y in turn, "
            f"but has shape {list(boxes.shape)}"
        )
    height, width = size
    xs, ys = boxes[..., 0::2].clamp(0, width), boxes[..., 1::2].clamp(0, height)
    return torch.stack([xs, ys], -1).reshape(boxes.shape)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The positions of those of [N, 4] boxes whose sides are both at least `min_size`."""
    corners = _first_four("remove_small_boxes", boxes)
    return torch.where((corners[..., 2:] - corners[..., :2] >= min_size).all(-1))[0]

"""Areas, overlaps and filters of boxes. Unless a format is named, a box is x1, y1, x2, y2."""

from typing import Tuple

import torch
from torch import Tensor

from .._torch.compiling import is_recorded, is_transformed
from ._box_formats import box_convert, check_boxes, is_rotated, is_upright, seen_from
from ._box_numbers import can_read, difference, halved_if_huge, unless_wrapped
from ._dtypes import as_wide_float

_PAIRS_IN_STRIP = 2**17


def _first_four(op: str, boxes: Tensor) -> Tensor:
    """Detectors often keep a score or a class in further columns."""
    corners = boxes[..., :4] if boxes.dim() > 0 else boxes
    check_boxes(op, "boxes", corners, "xyxy")
    return corners


def _area(boxes: Tensor, fmt: str) -> Tensor:
    sides = boxes[..., 2:] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:]
    return sides[..., 0] * sides[..., 1]


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The area of each box of [..., 4]. `fmt` is "xyxy", "xywh" or "cxcywh".

    Floats give float32 or float64. Integers give int32 if that holds every area of their dtype
    and format, and else int64; an area that overflows int64 is an error.
    """
    if not is_upright(fmt):
        raise ValueError(f"opwheel::box_area: fmt must be xyxy, xywh or cxcywh, but is '{fmt}'")
    corners = _first_four("box_area", boxes)
    if boxes.is_floating_point():
        return _area(as_wide_float(corners), fmt)
    # A difference takes one bit more than a size that is given.
    if boxes.dtype == torch.int64 or (boxes.dtype == torch.int32 and fmt == "xyxy"):
        sides = (
            difference(corners[..., 2:], corners[..., :2])
            if fmt == "xyxy"
            else corners[..., 2:].double()
        )
        return unless_wrapped("box_area", _area(corners.long(), fmt), sides[..., 0] * sides[..., 1])
    needs_64_bits = boxes.dtype == torch.int32 or (boxes.dtype == torch.int16 and fmt == "xyxy")
    return _area(corners.long() if needs_64_bits else corners.int(), fmt)


def _lack_rows(boxes1: Tensor, boxes2: Tensor) -> bool:
    # Not with min, which an export of a script would leave to the runtime, with both branches.
    return boxes1.dim() < 2 or boxes2.dim() < 2


def _in_one_batch(boxes1: Tensor, boxes2: Tensor) -> Tuple[Tensor, Tensor]:
    if _lack_rows(boxes1, boxes2) or (boxes1.dim() == 2 and boxes2.dim() == 2):
        return boxes1, boxes2
    batch = list(torch.broadcast_tensors(boxes1[..., :0, :0], boxes2[..., :0, :0])[0].shape[:-2])
    return boxes1.expand(batch + [-1, -1]), boxes2.expand(batch + [-1, -1])  # noqa: RUF005


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou` for rows of cx, cy, width, height and an anticlockwise angle in degrees.

    A box that has no area or is not finite overlaps nothing.
    """
    boxes1, boxes2 = _in_one_batch(boxes1, boxes2)
    return torch.ops.opwheel.box_iou_rotated(boxes1, boxes2)


def _iou_dtype(boxes1: Tensor, boxes2: Tensor) -> torch.dtype:
    is_wide = boxes1.dtype == torch.float64 or boxes2.dtype == torch.float64
    return torch.float64 if is_wide else torch.float32


def _as_floats(boxes1: Tensor, boxes2: Tensor) -> Tuple[Tensor, Tensor]:
    are_floats = boxes1.is_floating_point() and boxes2.is_floating_point()
    dtype = _iou_dtype(boxes1, boxes2) if are_floats else torch.float64
    return boxes1.to(dtype), boxes2.to(dtype)


def _may_lose_digits(boxes: Tensor) -> bool:
    """In float64, which is also to hold the halves of their sums."""
    if boxes.dtype != torch.int64:
        return False
    return not can_read(boxes) or bool((boxes.double().abs() > 2.0**40).any())


def _seen_from_each(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tuple[Tensor, Tensor]:
    """[..., N, 1, fields] and [..., N, M, fields], counted from each of `boxes1`'s first points."""
    rows, columns = boxes1.unsqueeze(-2), boxes2.unsqueeze(-3)
    origins = rows[..., :2].detach()
    return seen_from(origins, rows, fmt), seen_from(origins, columns, fmt)


def _iou_in_native_format(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    boxes1, boxes2 = _in_one_batch(boxes1, boxes2)
    if is_rotated(fmt):
        return torch.ops.opwheel.box_iou_rotated(boxes1, boxes2)
    return torch.ops.opwheel.box_iou(boxes1, boxes2)


def _iou_of_floats(boxes1: Tensor, boxes2: Tensor, fmt: str) -> Tensor:
    native = "cxcywhr" if is_rotated(fmt) else "xyxy"
    if is_upright(fmt):
        boxes1, boxes2 = halved_if_huge(boxes1, boxes2)
    return _iou_in_native_format(
        box_convert(boxes1, fmt, native), box_convert(boxes2, fmt, native), fmt
    )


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
    if fmt == "xyxy" or fmt == "cxcywhr" or _lack_rows(boxes1, boxes2):
        return _iou_in_native_format(boxes1, boxes2, fmt)
    if _may_lose_digits(boxes1) or _may_lose_digits(boxes2):
        rows, columns = _seen_from_each(boxes1, boxes2, fmt)
        iou = _iou_of_floats(rows, columns, fmt).select(-2, 0)
    else:
        rows, columns = _as_floats(boxes1, boxes2)
        iou = _iou_of_floats(rows, columns, fmt)
    return iou.to(_iou_dtype(boxes1, boxes2))


def _share(boxes: Tensor, width: Tensor, height: Tensor) -> Tensor:
    """Of width * height. The areas themselves could leave the range."""
    return (boxes[..., 2] - boxes[..., 0]) / width * ((boxes[..., 3] - boxes[..., 1]) / height)


def _generalized(iou: Tensor, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """The boxes are floats of one dtype, or as they were given if one set is int64."""
    if boxes1.dtype == torch.int64 or boxes2.dtype == torch.int64:
        rows, columns = _seen_from_each(boxes1, boxes2, "xyxy")
    else:
        rows, columns = boxes1.unsqueeze(-2), boxes2.unsqueeze(-3)
    width = torch.max(rows[..., 2], columns[..., 2]) - torch.min(rows[..., 0], columns[..., 0])
    height = torch.max(rows[..., 3], columns[..., 3]) - torch.min(rows[..., 1], columns[..., 1])
    width, height = width.clamp(min=0), height.clamp(min=0)
    both = _share(rows, width, height) + _share(columns, width, height)
    return (iou - 1 + both / (1 + iou)).to(iou.dtype)


def _generalized_in_strips(iou: Tensor, boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """So the temporaries stay small, and in the cache."""
    rows = max(1, iou.size(-2) * _PAIRS_IN_STRIP // iou.numel())
    if iou.requires_grad or is_transformed():
        strips = zip(iou.split(rows, -2), boxes1.split(rows, -2))
        return torch.cat([_generalized(*strip, boxes2) for strip in strips], -2)
    for first in range(0, iou.size(-2), rows):
        strip, boxes = (each[..., first : first + rows, :] for each in (iou, boxes1))
        strip.copy_(_generalized(strip, boxes, boxes2))
    return iou


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of each pair's bounding box that neither covers."""
    iou = box_iou(boxes1, boxes2)
    if not _may_lose_digits(boxes1) and not _may_lose_digits(boxes2):
        boxes1, boxes2 = _as_floats(boxes1, boxes2)
        boxes1, boxes2 = halved_if_huge(boxes1, boxes2)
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
    wide = as_wide_float(boxes) if boxes.is_floating_point() else boxes.long()
    xs, ys = wide[..., 0::2].clamp(0, width), wide[..., 1::2].clamp(0, height)
    return torch.stack([xs, ys], -1).reshape(boxes.shape).to(boxes.dtype)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The positions of those of [N, 4] boxes whose sides are both at least `min_size`."""
    corners = _first_four("remove_small_boxes", boxes)
    low, high = corners[..., :2], corners[..., 2:]
    sides = (
        as_wide_float(high) - as_wide_float(low)
        if boxes.is_floating_point()
        else difference(high, low)
    )
    return torch.where((sides >= min_size).all(-1))[0]

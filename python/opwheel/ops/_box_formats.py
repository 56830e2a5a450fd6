"""Conversions between the ways to write a box."""

from typing import Tuple

import torch
from torch import Tensor

from ._box_numbers import (
    as_exact_float,
    as_wider_integer,
    difference,
    in_two_parts,
    narrowed_like,
    unless_wrapped,
)


def is_upright(fmt: str) -> bool:
    return fmt in ("xyxy", "xywh", "cxcywh")


def is_rotated(fmt: str) -> bool:
    return fmt in ("xywhr", "cxcywhr", "xyxyxyxy")


def check_boxes(op: str, name: str, boxes: Tensor, fmt: str) -> None:
    if not is_rotated(fmt) and not is_upright(fmt):
        raise ValueError(
            f"opwheel::{op}: a format must be xyxy, xywh, cxcywh, xywhr, cxcywhr or xyxyxyxy, "
            f"but is '{fmt}'"
        )
    fields = 8 if fmt == "xyxyxyxy" else 5 if is_rotated(fmt) else 4
    if boxes.dim() == 0 or boxes.size(-1) != fields:
        raise ValueError(
            f"opwheel::{op}: {name} must have shape [..., {fields}], "
            f"but has shape {list(boxes.shape)}"
        )


def _convert_upright(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    first, second = boxes[..., :2], boxes[..., 2:]
    if in_fmt == "xyxy":
        # Halved first, so that their sum does not overflow.
        place = first if out_fmt == "xywh" else first / 2 + second / 2
        return torch.cat([place, second - first], -1)
    if in_fmt == "xywh" and out_fmt == "xyxy":
        return torch.cat([first, first + second], -1)
    half = second / 2
    if in_fmt == "xywh":
        return torch.cat([first + half, second], -1)
    return torch.cat([first - half, first + half if out_fmt == "xyxy" else second], -1)


def _convert_upright_integers(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    if in_fmt != "cxcywh" and out_fmt != "cxcywh":
        result = _convert_upright(as_wider_integer(boxes), in_fmt, out_fmt)
        if boxes.dtype != torch.int64:
            return result
        estimate = _convert_upright(boxes.double(), in_fmt, out_fmt)
        return unless_wrapped("box_convert", result, estimate)
    if boxes.dtype != torch.int64:
        return _convert_upright(as_exact_float(boxes), in_fmt, out_fmt)
    nearest, rest = in_two_parts(boxes)
    return _convert_upright(nearest, in_fmt, out_fmt) + _convert_upright(rest, in_fmt, out_fmt)


def _sides(size: Tensor, degrees: Tensor) -> Tuple[Tensor, Tensor]:
    """The top and the left side as vectors from the top left corner."""
    radians = torch.deg2rad(degrees.fmod(360))
    cos, sin = radians.cos(), radians.sin()
    return torch.cat([cos, -sin], -1) * size[..., :1], torch.cat([sin, cos], -1) * size[..., 1:]


def _size_and_degrees(corners: Tensor) -> Tuple[Tensor, Tensor]:
    top, right = corners[..., 2:4] - corners[..., :2], corners[..., 4:6] - corners[..., 2:4]
    sides = torch.stack([top, right], -2)
    # In these units no square leaves the range.
    units = sides.detach().abs().amax(-1)
    units = units.masked_fill(units == 0, 1)
    size = (sides / units.unsqueeze(-1)).square().sum(-1).sqrt() * units
    up, unit = corners[..., 1:2] - corners[..., 3:4], units[..., :1]
    return size, torch.rad2deg(torch.atan2(up / unit, top[..., :1] / unit))


def _convert_rotated(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    corner, size, degrees = boxes[..., :2], boxes[..., 2:4], boxes[..., 4:5]
    if in_fmt == "xyxyxyxy":
        size, degrees = _size_and_degrees(boxes)
    top, left = _sides(size, degrees)
    if in_fmt == "cxcywhr":
        corner = corner - (top / 2 + left / 2)
    if out_fmt == "xyxyxyxy":
        return torch.cat([corner, corner + top, corner + top + left, corner + left], -1)
    return torch.cat(
        [corner if out_fmt == "xywhr" else corner + (top / 2 + left / 2), size, degrees], -1
    )


def _points_in(fmt: str) -> int:
    """A box starts with this many pairs of x and y."""
    return 4 if fmt == "xyxyxyxy" else 2 if fmt == "xyxy" else 1


def _for_each_point(origins: Tensor, fmt: str) -> Tensor:
    if fmt == "xyxyxyxy":
        return torch.cat([origins, origins, origins, origins], -1)
    return torch.cat([origins, origins], -1) if fmt == "xyxy" else origins


def seen_from(origins: Tensor, boxes: Tensor, fmt: str) -> Tensor:
    """In float64, with the points counted from `origins`, [..., 2]. The two are broadcast."""
    count = _points_in(fmt)
    points = difference(boxes[..., : 2 * count], _for_each_point(origins, fmt))
    if count > 1:
        return points
    others = boxes[..., 2:].double()
    if is_rotated(fmt) and not boxes.is_floating_point():
        others = torch.cat([others[..., :2], (boxes[..., 4:].long() % 360).double()], -1)
    return torch.cat([points, others + torch.zeros_like(points[..., :1])], -1)


def _convert_rotated_integers(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    whole = boxes.long()
    # Even, so that a half rounds as it would from 0.
    origins = whole[..., :2] - whole[..., :2] % 2
    moved = _convert_rotated(seen_from(origins, whole, in_fmt), in_fmt, out_fmt).round()
    shifts = _for_each_point(origins, out_fmt)
    if out_fmt != "xyxyxyxy":
        # A size and an angle that are given stay as they are.
        is_given = in_fmt != "xyxyxyxy"
        shifts = torch.cat([shifts, whole[..., 2:5] * int(is_given)], -1)
        moved = torch.cat([moved[..., :2], moved[..., 2:] * int(not is_given)], -1)
    result = shifts + moved.long()
    if boxes.dtype == torch.int64:
        return unless_wrapped("box_convert", result, shifts.double() + moved)
    return result.to(as_wider_integer(boxes).dtype)


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Write boxes, [..., 4], [..., 5] or [..., 8], in another format.

    Upright boxes are "xyxy" (two corners), "xywh" (a corner and a size) or "cxcywh" (the centre
    and a size). Rotated ones are "xywhr" or "cxcywhr", with an anticlockwise angle in degrees, or
    "xyxyxyxy" (four corners, clockwise from the top left). The two kinds do not convert into each
    other.

    Between two different formats, the result has a dtype that holds it. Floats keep theirs; but in
    eager code, float16 that would overflow gives float32. To or from "cxcywh", int32 and int64 give
    float64, and smaller integers float32. Otherwise integers give the next wider integer, rounded
    if the boxes are rotated; an int64 that would overflow is an error.
    """
    check_boxes("box_convert", "boxes", boxes, in_fmt)
    if in_fmt == out_fmt:
        return boxes.clone()
    if is_rotated(in_fmt) and is_rotated(out_fmt):
        if boxes.is_floating_point():
            return narrowed_like(boxes, _convert_rotated(as_exact_float(boxes), in_fmt, out_fmt))
        return _convert_rotated_integers(boxes, in_fmt, out_fmt)
    if is_rotated(in_fmt) or not is_upright(out_fmt):
        raise ValueError(
            f"opwheel::box_convert: out_fmt is '{out_fmt}', which '{in_fmt}' cannot become"
        )
    if boxes.is_floating_point():
        return narrowed_like(boxes, _convert_upright(as_exact_float(boxes), in_fmt, out_fmt))
    return _convert_upright_integers(boxes, in_fmt, out_fmt)

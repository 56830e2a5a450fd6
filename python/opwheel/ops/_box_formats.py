"""Conversions between the ways to write a box."""

from typing import Tuple

import torch
from torch import Tensor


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
    low, high = boxes[..., :2], boxes[..., 2:]
    if in_fmt == "xywh":
        high = low + high
    elif in_fmt == "cxcywh":
        low, high = low - high / 2, low + high / 2
    if out_fmt == "xyxy":
        return torch.cat([low, high], -1)
    if out_fmt == "xywh":
        return torch.cat([low, high - low], -1)
    return torch.cat([(low + high) / 2, high - low], -1)


def _sides(size: Tensor, degrees: Tensor) -> Tuple[Tensor, Tensor]:
    """The top and the left side as vectors from the top left corner."""
    cos, sin = torch.deg2rad(degrees).cos(), torch.deg2rad(degrees).sin()
    return torch.cat([cos, -sin], -1) * size[..., :1], torch.cat([sin, cos], -1) * size[..., 1:]


def _convert_rotated(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    corner, size, degrees = boxes[..., :2], boxes[..., 2:4], boxes[..., 4:5]
    if in_fmt == "xyxyxyxy":
        top, right = boxes[..., 2:4] - corner, boxes[..., 4:6] - boxes[..., 2:4]
        size = torch.stack([top, right], -2).square().sum(-1).sqrt()
        degrees = torch.rad2deg(torch.atan2(boxes[..., 1:2] - boxes[..., 3:4], top[..., :1]))
    top, left = _sides(size, degrees)
    if in_fmt == "cxcywhr":
        corner = corner - (top + left) / 2
    if out_fmt == "xyxyxyxy":
        return torch.cat([corner, corner + top, corner + top + left, corner + left], -1)
    return torch.cat(
        [corner if out_fmt == "xywhr" else corner + (top + left) / 2, size, degrees], -1
    )


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Write boxes, [..., 4], [..., 5] or [..., 8], in another format.

    Upright boxes are "xyxy" (two corners), "xywh" (a corner and a size) or "cxcywh" (the centre
    and a size). Rotated ones are "xywhr" or "cxcywhr", with an anticlockwise angle in degrees, or
    "xyxyxyxy" (four corners, clockwise from the top left). The two kinds do not convert into each
    other. Rotated boxes of integers stay integers, rounded.
    """
    check_boxes("box_convert", "boxes", boxes, in_fmt)
    if in_fmt == out_fmt:
        return boxes.clone()
    if is_rotated(in_fmt) and is_rotated(out_fmt):
        if boxes.is_floating_point():
            return _convert_rotated(widened(boxes), in_fmt, out_fmt).to(boxes.dtype)
        return _convert_rotated(boxes.double(), in_fmt, out_fmt).round().to(boxes.dtype)
    if is_rotated(in_fmt) or not is_upright(out_fmt):
        raise ValueError(
            f"opwheel::box_convert: out_fmt is '{out_fmt}', which '{in_fmt}' cannot become"
        )
    return _convert_upright(boxes, in_fmt, out_fmt)


def widened(boxes: Tensor) -> Tensor:
    """In a dtype of 32 bits or more, so that an area does not overflow."""
    if boxes.dtype == torch.float64 or boxes.dtype == torch.int64:
        return boxes
    return boxes.float() if boxes.is_floating_point() else boxes.int()

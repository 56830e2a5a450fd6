"""paste_masks."""

from __future__ import annotations

import torch

from .._graph import CannotExportError, Graph, Size, Value
from .arrays import (
    arange,
    at_least,
    at_most,
    concat,
    full,
    is_finite,
    lowers,
    permute,
    reshape,
    static,
    take,
    unsqueeze,
    where,
    widened,
)
from .faults import Arguments, Faults, checks, unlike


def _paste_along(
    g: Graph, planes: Value, start: Value, end: Value, padding: int, pixels: Size
) -> Value:
    """From [K, size, n] to [K, pixels, n]. `start` and `end` are [K, 1], in float64."""
    count, size, length = map(planes.size, range(3))
    rows = concat(0, reshape(planes, count * size, length), full(g, 0, planes.dtype, 1, length))
    pixel = arange(g, 0, pixels).to(torch.float64)
    is_covered = is_finite(end - start) & (pixel >= start) & (pixel <= end)
    last = (planes.sizes(1, 2) + (2 * padding - 1)).to(torch.float64)
    position = (last + 1) / (end - start + 1) * (pixel - start + 0.5) - 0.5
    position = where(is_covered, at_most(at_least(position, 0), last), 0)
    low = g.op("Floor", position)

    def term(place: Value, weight: Value) -> Value:
        place = place.to(torch.int64) - padding
        row = unsqueeze(arange(g, 0, count) * size, 1) + place
        row = where(is_covered & (place >= 0) & (place < size), row, count * size)
        return take(rows, row) * unsqueeze(weight.to(planes.dtype), 2)

    return term(low, 1 - (position - low)) + term(at_most(low + 1, last), position - low)


@lowers("paste_masks")
def paste_masks(
    g: Graph, masks: Value, boxes: Value, height: Size, width: Size, padding: int
) -> Value:
    if static("padding", padding) < 0:
        raise CannotExportError(f"padding must be at least 0, but is {padding}")
    boxes = boxes.to(torch.float64 if boxes.dtype == torch.float64 else torch.float32)
    side = at_least(masks.sizes(3), 1).to(torch.float64)
    scale = ((side + 2 * padding) / side).to(boxes.dtype)
    planes = reshape(widened(masks), masks.size(0), masks.size(2), masks.size(3))
    for axis, pixels in enumerate([width, height]):
        low, high = take(boxes, [axis], 1), take(boxes, [axis + 2], 1)
        half, middle = (high - low) / 2 * scale, (high + low) / 2
        start, end = (
            (g.op("Sign", edge) * g.op("Floor", g.op("Abs", edge))).to(torch.float64)
            for edge in (middle - half, middle + half)
        )
        planes = _paste_along(g, permute(planes, 0, 2, 1), start, end, padding, pixels)
    return unsqueeze(planes, 1).to(masks.dtype).with_rank(4)


@checks("paste_masks")
def _faults_of_boxes(given: Arguments) -> Faults:
    yield from unlike("boxes", given, "masks")
    yield "boxes", given["boxes"].size(1) != 4

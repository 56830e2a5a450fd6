"""roi_align and roi_pool."""

from __future__ import annotations

import torch

from .._graph import CannotExportError, Graph, Operand, Value
from .arrays import (
    all_along,
    arange,
    at_least,
    at_most,
    concat,
    flat,
    highest,
    is_finite,
    lowers,
    narrow,
    reduce,
    reshape,
    scalar,
    static,
    take,
    unsqueeze,
    where,
    widened,
)

# All four coordinates of a box that lies outside any map, and so pools to 0.
_NOWHERE = -8
_FIRST_OPSET_WITHOUT_POOLING = 22


def _on_map(g: Graph, rois: Value, scale: Operand, dtype: torch.dtype) -> tuple[Value, Value]:
    """Each roi's image, and its corners in pixels."""
    rois = rois.to(dtype)
    corners = narrow(rois, 1, 1) * scalar(g, scale, dtype)
    images = take(rois, 0, 1).to(torch.int64)
    return images, where(all_along(is_finite(corners), 1), corners, _NOWHERE)


@lowers("roi_align")
def roi_align(
    g: Graph,
    input: Value,
    rois: Value,
    spatial_scale: Operand,
    height: int,
    width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    if g.opset >= _FIRST_OPSET_WITHOUT_POOLING:
        raise CannotExportError(
            f"opset_version must be below {_FIRST_OPSET_WITHOUT_POOLING}, the first whose RoiAlign "
            f"onnxruntime lacks, but is {g.opset}"
        )
    features = widened(input)
    images, corners = _on_map(g, rois, spatial_scale, features.dtype)
    ratio = max(static("sampling_ratio", sampling_ratio), 0)
    if static("aligned", aligned) and ratio == 0:
        # An inverted box has no samples. onnxruntime would ask for a negative count of them.
        is_upright = all_along(narrow(corners, 1, 2) >= narrow(corners, 1, 0, 2), 1)
        corners = where(is_upright, corners, _NOWHERE)
    pooled = g.op(
        "RoiAlign",
        features,
        corners,
        images,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=static("pooled_height", height),
        output_width=static("pooled_width", width),
        sampling_ratio=ratio,
    )
    return pooled.to(input.dtype).with_rank(4)


def _windows(g: Graph, start: Value, end: Value, bins: int, size: Value) -> list[Value]:
    """The first pixel of each roi's bins along one axis, and the one after their last."""
    bin_length = unsqueeze(at_least(end - start + 1, 1) / bins, 1)
    steps = arange(g, 0, bins).to(start.dtype)
    offsets = g.op("Floor", steps * bin_length), g.op("Ceil", (steps + 1) * bin_length)
    limit = size.to(start.dtype)
    return [
        at_most(at_least(unsqueeze(start, 1) + offset, 0), limit).to(torch.int64)
        for offset in offsets
    ]


def _pixels_of_bins(g: Graph, roi: Value, windows: list[Value]) -> tuple[Value, Value]:
    """[bins, longest], where a shorter bin repeats its last pixel; and which bins have any."""
    first, end = (unsqueeze(take(edges, roi), 1) for edges in windows)
    steps = arange(g, 0, at_least(highest(end - first), 1))
    return at_least(at_most(first + steps, end - 1), 0), flat(end > first)


def _pool_by_loop(
    g: Graph, features: Value, images: Value, corners: Value, lowest: float, height: int, width: int
) -> list[Value]:
    count, channels = corners.size(0), features.size(1)
    # Halves round away from 0. Adding 0.5 first would also carry the number just below a half.
    whole = g.op("Floor", g.op("Abs", corners))
    away = (g.op("Abs", corners) - whole >= 0.5).to(corners.dtype)
    x1, y1, x2, y2 = (take(g.op("Sign", corners) * (whole + away), i, 1) for i in range(4))
    rows = _windows(g, y1, y2, height, features.size(2))
    columns = _windows(g, x1, x2, width, features.size(3))
    planes = reshape(features, features.sizes(0, 2), features.size(2) * features.size(3))

    def one_roi(roi: Value) -> list[Value]:
        ys, has_rows = _pixels_of_bins(g, roi, rows)
        xs, has_columns = _pixels_of_bins(g, roi, columns)
        places = unsqueeze(ys, 1, 3) * features.size(3) + unsqueeze(xs, 1)
        pixels = take(take(planes, take(images, roi)), reshape(places, height * width, -1), 1)
        starts = arange(g, 0, height * width) * pixels.size(2)
        winners = take(flat(places), starts + g.op("ArgMax", pixels, axis=2, keepdims=0))
        best, has_pixels = reduce("Max", pixels, 2), flat(unsqueeze(has_rows, 1) & has_columns)
        return [where(has_pixels, best, 0), where(has_pixels & (best > lowest), winners, -1)]

    return [reshape(each, count, channels, height, width) for each in g.loop(count, [], one_roi)]


@lowers("roi_pool")
def roi_pool(
    g: Graph, input: Value, rois: Value, spatial_scale: Operand, height: int, width: int
) -> list[Value]:
    features = widened(input)
    bins = static("pooled_height", height), static("pooled_width", width)
    images, corners = _on_map(g, rois, spatial_scale, features.dtype)
    # NaN never wins. As in our kernel, float64 has float32's floor.
    lowest = max(torch.finfo(input.dtype).min, torch.finfo(torch.float32).min)
    features = where(features > lowest, features, lowest)
    pooled, argmax = _pool_by_loop(g, features, images, corners, lowest, *bins)
    # The exporter drops the loop if the argmax is unused. onnxruntime lacks other forms of the op.
    if features.dtype == torch.float32 and g.opset < _FIRST_OPSET_WITHOUT_POOLING:
        boxes = concat(1, unsqueeze(images.to(torch.float32), 1), corners)
        pooled = g.op("MaxRoiPool", features, boxes, pooled_shape=bins)
    return [pooled.to(input.dtype).with_rank(4), argmax.to(torch.int32).with_rank(4)]

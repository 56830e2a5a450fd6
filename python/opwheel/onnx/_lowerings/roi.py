"""roi_align and roi_pool."""

from __future__ import annotations

from typing import Callable

import torch

from .._graph import CannotExportError, Graph, Operand, Value
from .arrays import (
    all_along,
    arange,
    at_least,
    at_most,
    concat,
    flat,
    full,
    highest,
    is_finite,
    lowers,
    narrow,
    permute,
    positions_of,
    reduce,
    reshape,
    scalar,
    static,
    take,
    unsqueeze,
    vector,
    where,
    widened,
)
from .faults import Arguments, Faults, checks

# All four coordinates of a box that lies outside any map, and so pools to 0.
_NOWHERE = -8
_FIRST_OPSET_WITHOUT_POOLING = 22
# RoiAlign stores all samples of a roi, and adds those of a bin one by one in the map's dtype.
_MOST_SAMPLES_IN_BIN = 256
# MaxRoiPool counts pixels in 32 bits.
_FURTHEST_CORNER = 2**22


def _on_map(g: Graph, rois: Value, scale: Operand, dtype: torch.dtype) -> tuple[Value, Value]:
    """Each roi's image, and its corners in pixels."""
    rois = rois.to(dtype)
    corners = narrow(rois, 1, 1) * scalar(g, scale, dtype)
    images = take(rois, 0, 1).to(torch.int64)
    return images, where(all_along(is_finite(corners), 1), corners, _NOWHERE)


def checked_bins(height: int, width: int) -> tuple[int, int]:
    for name, count in ("pooled_height", height), ("pooled_width", width):
        if static(name, count) < 1:
            raise CannotExportError(f"{name} must be at least 1, but is {count}")
    return height, width


def _with_pixels(g: Graph, features: Value) -> Value:
    """A map without rows or columns gets one of zeros, since the operators read it regardless."""
    missing = features.sizes(2).equals(0).to(torch.int64).with_rank(1)
    return g.op("Pad", features, vector(g, 0, 0, 0, 0, 0, 0, missing))


def _mended(g: Graph, pooled: Value, is_wrong: Value, anew: Callable[[Value], Value]) -> Value:
    """`anew` gets the positions of the rois that are wrong, and gives their rows."""
    wrong, count = positions_of(is_wrong), pooled.size(0)
    later = arange(g, count, count + wrong.size(0))
    places = g.op("ScatterElements", arange(g, 0, count), wrong, later)
    return take(concat(0, pooled, anew(wrong)), places)


def _average_bins(
    g: Graph, planes: Value, start: Value, length: Value, count: Value, bins: int, is_adaptive: bool
) -> Value:
    """From float64 [size, a, b] to [bins, a, b]. It takes only the samples around the map.

    Numbers are vectors of one: the TorchScript exporter computes all scalars in float32.
    """
    size = planes.size(0)
    last = planes.sizes(0, 1).to(torch.float64) - 1
    # Samples outside read a row of zeros, which also keeps every list from being empty.
    padded = g.op("Pad", planes, [0, 0, 0, 1, 0, 0])
    has_samples, count = count > 0, count.to(torch.float64)
    spacing = length.to(torch.float64) / count

    def one_bin(number: Value) -> list[Value]:
        origin = (start + number.to(start.dtype) * length).to(torch.float64)
        first, steps = g.constant([0], torch.float64), count
        if is_adaptive:
            # These samples are more than half a pixel apart, or there is only one.
            first = at_least(g.op("Floor", (-1 - origin) / spacing - 0.5), 0)
            steps = at_most(at_least(count - first, 0), 2 * (last + 3))
        steps = where(has_samples & is_finite(spacing), steps, 0)
        numbers = arange(g, 0, take(steps.to(torch.int64), 0)).to(torch.float64)
        positions = origin + (first + 0.5) * spacing + numbers * spacing
        positions = take(positions, positions_of((positions >= -1) & (positions <= last + 1)))
        positions = at_most(at_least(positions, 0), last)
        low = g.op("Floor", positions)
        pixels = concat(0, low, at_most(low + 1, last), last + 1).to(torch.int64)
        shares = concat(0, concat(0, low + 1 - positions, positions - low) / count, [0.0])
        zeros = full(g, 0, torch.float64, size + 1)
        weights = g.op("ScatterElements", zeros, pixels, shares, reduction="add")
        read = positions_of(g.op("ScatterElements", zeros, pixels, shares + 1, reduction="add") > 0)
        return [reduce("Sum", take(padded, read) * unsqueeze(take(weights, read), 1, 2))]

    return g.loop(g.constant(bins, torch.int64), [], one_bin)[0]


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
    features = _with_pixels(g, widened(input))
    height, width = checked_bins(height, width)
    images, corners = _on_map(g, rois, spatial_scale, features.dtype)
    ratio = max(static("sampling_ratio", sampling_ratio), 0)
    shift = 0.5 if static("aligned", aligned) else 0
    starts = narrow(corners, 1, 0, 2) - shift
    sides = narrow(corners, 1, 2) - shift - starts
    lengths = (sides if aligned else at_least(sides, 1)) / g.constant([width, height], sides.dtype)
    counts = (
        g.op("Expand", scalar(g, ratio, sides.dtype), lengths.sizes())
        if ratio
        else g.op("Ceil", lengths)
    )
    # An inverted box has no adaptive samples. onnxruntime would ask for a negative count of them.
    has_samples = all_along(is_finite(sides) & (counts > 0), 1)

    def by_loop(chosen: Value) -> Value:
        def one_roi(trip: Value) -> list[Value]:
            roi = take(chosen, trip)
            x, y = (
                [take(take(each, roi), [i]) for each in (starts, lengths, counts)] for i in (0, 1)
            )
            planes = permute(take(features, take(images, roi)), 1, 2, 0).to(torch.float64)
            rows = _average_bins(g, planes, y[0], y[1], y[2], height, not ratio)
            means = _average_bins(g, permute(rows, 1, 0, 2), x[0], x[1], x[2], width, not ratio)
            return [permute(means, 2, 1, 0).to(features.dtype)]

        (pooled,) = g.loop(chosen.size(0), [], one_roi)
        return reshape(pooled, chosen.size(0), features.size(1), height, width)

    if ratio**2 > _MOST_SAMPLES_IN_BIN:
        return by_loop(arange(g, 0, images.size(0))).to(input.dtype).with_rank(4)
    is_small = unsqueeze(take(counts, 0, 1) * take(counts, 1, 1), 1) <= _MOST_SAMPLES_IN_BIN
    pooled = g.op(
        "RoiAlign",
        features,
        where(has_samples & is_small, corners, _NOWHERE),
        images,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=ratio,
    )
    # Its sums may overflow, and a sample outside the map is 0 times the first pixel.
    totals = g.op("ReduceSum", pooled, [1, 2, 3], keepdims=0)
    is_wrong = flat(has_samples & ~is_small) | ~is_finite(totals)
    return _mended(g, pooled, is_wrong, by_loop).to(input.dtype).with_rank(4)


def _windows(g: Graph, start: Value, end: Value, bins: int, size: Value) -> list[Value]:
    """The first pixel of each roi's bins along one axis, and the one after their last."""
    dtype, start = start.dtype, start.to(torch.float64)
    bin_length = unsqueeze((at_least(end - start + 1, 1) / 2).to(dtype) / bins * 2, 1)
    steps = arange(g, 0, bins).to(dtype)
    offsets = g.op("Floor", steps * bin_length), g.op("Ceil", (steps + 1) * bin_length)
    limit = size.to(start.dtype)
    edges = [unsqueeze(start, 1) + offset for offset in offsets]
    return [at_most(where(edge > 0, edge, 0), limit).to(torch.int64) for edge in edges]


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
    features = _with_pixels(g, features)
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
    bins = checked_bins(height, width)
    images, corners = _on_map(g, rois, spatial_scale, features.dtype)
    # NaN never wins. As in our kernel, float64 has float32's floor.
    lowest = max(torch.finfo(input.dtype).min, torch.finfo(torch.float32).min)
    features = where(features > lowest, features, lowest)
    pooled, argmax = _pool_by_loop(g, features, images, corners, lowest, *bins)
    # The exporter drops the loop if the argmax is unused. onnxruntime lacks other forms of the op.
    if features.dtype == torch.float32 and g.opset < _FIRST_OPSET_WITHOUT_POOLING:
        is_near = all_along(g.op("Abs", corners) <= _FURTHEST_CORNER, 1)
        boxes = concat(1, unsqueeze(images.to(torch.float32), 1), where(is_near, corners, _NOWHERE))

        def by_loop(chosen: Value) -> Value:
            return _pool_by_loop(
                g, features, take(images, chosen), take(corners, chosen), lowest, *bins
            )[0]

        pooled = g.op("MaxRoiPool", features, boxes, pooled_shape=bins)
        pooled = _mended(g, pooled, flat(~is_near), by_loop)
    return [pooled.to(input.dtype).with_rank(4), argmax.to(torch.int32).with_rank(4)]


@checks("roi_align|roi_align_rotated|roi_pool")
def _faults_of_rois(given: Arguments) -> Faults:
    image = take(widened(given["rois"]), 0, axis=1)
    yield "rois", ~((image >= 0) & (image < given["input"].size(0).to(image.dtype)))

"""roi_align_rotated. csrc/kernels/vision/rotated_roi.h explains its steps."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

from .._graph import Graph, Operand, Value
from .arrays import (
    all_along,
    arange,
    at_least,
    at_most,
    flat,
    full,
    is_finite,
    lowers,
    narrow,
    permute,
    positions_of,
    reshape,
    scalar,
    static,
    take,
    unsqueeze,
    where,
    widened,
)
from .faults import Arguments, Faults, checks
from .roi import checked_bins

# Below, a number is a vector of one: the TorchScript exporter computes all scalars in float32.


class _Side(NamedTuple):
    """The samples along one side of a roi."""

    offsets: Value
    bins: Value
    exist: Value


def _turned(g: Graph, degrees: Value) -> tuple[Value, Value]:
    """The cosine and the sine, exact at quarter turns. onnxruntime has no Cos for float64."""

    def sine(angle: Value) -> Value:
        halves = g.op("Round", angle / 180)
        sign = 1 - 2 * g.op("Abs", g.op("Mod", halves, 2, fmod=1))
        return sign * g.op("Sin", (angle - halves * 180) * (math.pi / 180))

    degrees = g.op("Mod", degrees, 360, fmod=1)
    return sine(degrees + 90), sine(degrees)


def _side(g: Graph, length: Value, count: Value, bins: int, middle: Value, radius: Value) -> _Side:
    """Those within `radius` of the offset `middle`, and some more: a row for each middle."""
    total = count * bins
    lowest, spacing = -g.op("Floor", total / 2), length / total
    first = g.op("Floor", (middle - radius) / spacing) - 2
    first = where((length > 0) & (first > lowest), first, lowest)
    kept = at_most(total, 2 * radius / spacing + 6)
    steps = first + arange(g, 0, take(kept.to(torch.int64), 0)).to(torch.float64)
    phase = (total / 2 + lowest).equals(0).to(torch.float64) / 2
    own_bins = at_most(g.op("Floor", (steps - lowest) / count), bins - 1).to(torch.int64)
    return _Side((steps + phase) * length / total, own_bins, steps < lowest + total)


def _neighbours(g: Graph, position: Value, size: Value) -> list[tuple[Value, Value]]:
    position = at_most(at_least(position, 0), size - 1)
    low = g.op("Floor", position)
    pairs = (low, 1 - (position - low)), (at_most(low + 1, size - 1), position - low)
    return [(pixel.to(torch.int64), weight) for pixel, weight in pairs]


@lowers("roi_align_rotated")
def roi_align_rotated(
    g: Graph, input: Value, rois: Value, scale: Operand, height: int, width: int, ratio: int
) -> Value:
    features, bins = widened(input), checked_bins(height, width)[::-1]
    dtype, (images, channels, map_height, map_width) = features.dtype, map(input.size, range(4))
    pixels = reshape(permute(features, 0, 2, 3, 1), images * map_height * map_width, channels)
    sizes = [input.sizes(axis, axis + 1).to(torch.float64) for axis in (3, 2)]

    rois = rois.to(dtype)
    scaled = narrow(rois, 1, 1, 5) * scalar(g, scale, dtype)
    sides, degrees = narrow(scaled, 1, 2), narrow(rois, 1, 5).to(torch.float64)
    counts = g.op("Ceil", sides / g.constant(bins, dtype))
    if static("sampling_ratio", ratio) > 0:
        counts = full(g, ratio, dtype, counts.sizes())
    has_samples = (
        all_along(is_finite(scaled), 1) & is_finite(degrees) & (map_height * map_width > 0)
    )
    counts = counts.to(torch.float64)
    counts = where(has_samples & is_finite(counts * g.constant(bins, torch.float64)), counts, 0)
    centres, sides = (narrow(scaled, 1, 0, 2) - 0.5).to(torch.float64), sides.to(torch.float64)
    cosines, sines = _turned(g, degrees)

    def one_roi(roi: Value) -> list[Value]:
        (cx, cy), lengths, own_counts = (
            [take(take(each, roi), [axis]) for axis in (0, 1)] for each in (centres, sides, counts)
        )
        cos, sin = take(cosines, roi), take(sines, roi)
        dx, dy = (sizes[0] - 1) / 2 - cx, (sizes[1] - 1) / 2 - cy
        half_x, half_y = ((size + 1) / 2 for size in sizes)
        of_cos, of_sin = g.op("Abs", cos), g.op("Abs", sin)
        reach = half_x * of_sin + half_y * of_cos
        down = _side(g, lengths[1], own_counts[1], height, dx * sin + dy * cos, reach)
        v, by_x = unsqueeze(down.offsets, 1), half_x * of_sin <= half_y * of_cos
        middles = where(by_x, (dx - v * sin) / cos, (v * cos - dy) / sin)
        reach = where(by_x, half_x / of_cos, half_y / of_sin)
        across = _side(g, lengths[0], own_counts[0], width, middles, reach)
        u, exist = across.offsets, flat(unsqueeze(down.exist, 1) & across.exist)
        x, y = flat(v * sin + u * cos + cx), flat(v * cos - u * sin + cy)
        near = positions_of(exist & (x >= -1) & (x <= sizes[0]) & (y >= -1) & (y <= sizes[1]))
        first_row = take(take(rois, roi), 0).to(torch.int64) * map_height
        columns = _neighbours(g, take(x, near), sizes[0])
        terms = [
            take(pixels, (first_row + row) * map_width + column).to(torch.float64)
            * unsqueeze(of_row * of_column / (own_counts[0] * own_counts[1]), 1)
            for row, of_row in _neighbours(g, take(y, near), sizes[1])
            for column, of_column in columns
        ]
        samples = g.op("Sum", *terms)
        places = unsqueeze(take(flat(unsqueeze(down.bins, 1) * width + across.bins), near), 1)
        zeros = full(g, 0, torch.float64, height * width, channels)
        places = g.op("Expand", places, samples.sizes())
        means = g.op("ScatterElements", zeros, places, samples, reduction="add")
        return [permute(means.to(dtype), 1, 0)]

    (pooled,) = g.loop(rois.size(0), [], one_roi)
    return reshape(pooled, rois.size(0), channels, height, width).to(input.dtype).with_rank(4)


@checks("roi_align_rotated")
def _faults_of_sides(given: Arguments) -> Faults:
    yield "rois", given["rois"].size(1) != 6
    yield "rois", narrow(widened(given["rois"]), 1, 3, 5) < 0

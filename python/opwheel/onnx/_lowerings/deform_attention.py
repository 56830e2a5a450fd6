"""Multi-scale deformable attention. GridSample would need each level's shape at export."""

from __future__ import annotations

import torch

from .._graph import Graph, Value
from .arrays import (
    arange,
    concat,
    full,
    lowers,
    permute,
    reshape,
    take,
    unsqueeze,
    where,
    widened,
)
from .faults import Arguments, Faults, checks


def _neighbours(g: Graph, location: Value, size: Value) -> list[tuple[Value, Value, Value]]:
    """The two pixels around each sample, whether they are inside, and their weights."""
    length = size.to(location.dtype)
    position = (location * 2 - 1 + 1) * (length / 2) - 0.5
    low = g.op("Floor", position)
    first = where((low >= -1) & (low <= length), low, -2).to(torch.int64)
    pairs = (first, 1 - (position - low)), (first + 1, position - low)
    return [(pixel, (pixel >= 0) & (pixel < size), weight) for pixel, weight in pairs]


@lowers("ms_deform_attn")
def ms_deform_attn(
    g: Graph, value: Value, shapes: Value, starts: Value, locations: Value, weights: Value
) -> Value:
    """Adds up one sample of each query at a time."""
    features = widened(value)
    dtype = features.dtype
    images, pixels, heads, channels = map(value.size, range(4))
    queries, points = locations.size(1), locations.size(4)
    samples, row_count = locations.size(3) * points, images * pixels * heads
    rows = concat(0, reshape(features, row_count, channels), full(g, 0, dtype, 1, channels))
    first_rows = unsqueeze(arange(g, 0, images) * pixels * heads, 1, 2) + arange(g, 0, heads)
    locations = reshape(locations.to(dtype), images, queries, heads, samples, 2)
    locations = permute(locations, 3, 4, 0, 1, 2)
    weights = permute(reshape(weights.to(dtype), images, queries, heads, samples), 3, 0, 1, 2)
    shapes, starts = shapes.to(torch.int64), starts.to(torch.int64)

    def add_sample(sample: Value, total: Value) -> list[Value]:
        location, level = take(locations, sample), sample / points
        height, width = (take(take(shapes, level), [axis]) for axis in (0, 1))
        start = take(starts, level)
        columns = _neighbours(g, take(location, 0), width)
        terms = []
        for y, has_row, of_row in _neighbours(g, take(location, 1), height):
            for x, has_column, of_column in columns:
                row = first_rows + (start + y * width + x) * heads
                corner = take(rows, where(has_row & has_column, row, row_count))
                terms.append(corner * unsqueeze(of_row * of_column * take(weights, sample), 3))
        return [total + g.op("Sum", *terms).to(torch.float64)]

    zeros = full(g, 0, torch.float64, images, queries, heads, channels)
    (total,) = g.loop(samples, [zeros], add_sample)
    return reshape(total.to(dtype), images, queries, heads * channels).to(value.dtype).with_rank(3)


@checks("ms_deform_attn")
def _faults_of_attention(given: Arguments) -> Faults:
    shapes, starts = (given[x].to(torch.int64) for x in ("spatial_shapes", "level_start_index"))
    value, locations = given["value"], given["sampling_locations"]
    pixels = value.size(1)
    yield "spatial_shapes", (shapes < 0) | (shapes > pixels)
    yield "spatial_shapes", shapes.size(0) != locations.size(3)
    yield "attention_weights", given["attention_weights"].sizes() != locations.sizes(0, 5)
    yield "sampling_locations", take(locations.sizes(), [0, 2]) != take(value.sizes(), [0, 2])
    room = pixels - take(shapes, 0, 1) * take(shapes, 1, 1)
    yield "level_start_index", (starts < 0) | (starts > room)

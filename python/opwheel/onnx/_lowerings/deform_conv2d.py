"""Deformable convolution, without DeformConv, which few runtimes have."""

from __future__ import annotations

import functools
import operator

import torch

from .._graph import Graph, Size, Value
from .arrays import arange, full, lowers, permute, reshape, take, unsqueeze, where, widened


def _neighbours(g: Graph, position: Value, size: Value) -> list[tuple[Value, Value]]:
    """The two pixels around each sample, numbered in the padded image, and their weights."""
    inside = where((position > -1) & (position < size.to(position.dtype)), position, -1)
    low = g.op("Floor", inside)
    first = low.to(torch.int64) + 1
    return [(first, low + 1 - inside), (first + 1, inside - low)]


@lowers("deform_conv2d")
def deform_conv2d(
    g: Graph,
    input: Value,
    offset: Value,
    weight: Value,
    bias: Value | None,
    mask: Value | None,
    stride_h: Size,
    stride_w: Size,
    pad_h: Size,
    pad_w: Size,
    dilation_h: Size,
    dilation_w: Size,
    *_counts_of_groups: Size | None,
) -> Value:
    """Adds up one kernel position at a time, so that no matrix of all samples is needed."""
    features = widened(input)
    dtype = features.dtype
    images, channels, height, width = map(input.size, range(4))
    filters, group_size, kernel_h, kernel_w = map(weight.size, range(4))
    out_h, out_w = offset.size(2), offset.size(3)
    positions, pixels = kernel_h * kernel_w, out_h * out_w
    groups, offset_groups = channels / group_size, offset.size(1) / (positions * 2)

    # A row for each pixel and offset group, with a border of zeros around each image.
    area, row_length = (height + 2) * (width + 2), channels / offset_groups
    padded = permute(g.op("Pad", features, [0, 0, 1, 1, 0, 0, 1, 1]), 0, 2, 3, 1)
    rows = reshape(padded, images * area * offset_groups, row_length)
    first_rows = unsqueeze(arange(g, 0, images) * area * offset_groups, 1, 2)
    first_rows += arange(g, 0, offset_groups)

    def by_position(planes: Value, fields: int) -> Value:
        """[positions, fields, images, pixels, offset groups]."""
        split = reshape(planes.to(dtype), images, offset_groups, positions, fields, pixels)
        return permute(split, 2, 3, 0, 4, 1)

    offsets, masks = by_position(offset, 2), None if mask is None else by_position(mask, 1)
    # The runtime's sums in float32 lose digits as they grow long.
    kernels = reshape(weight.to(torch.float64), groups, filters / groups, group_size, positions)
    kernels = permute(kernels, 3, 0, 2, 1)
    numbers = unsqueeze(arange(g, 0, pixels), 1)
    tops = numbers / out_w * stride_h - pad_h
    lefts = g.op("Mod", numbers, out_w) * stride_w - pad_w

    def add_position(position: Value, total: Value) -> list[Value]:
        shifts = take(offsets, position)
        y = (tops + position / kernel_w * dilation_h).to(dtype) + take(shifts, 0)
        x = (lefts + g.op("Mod", position, kernel_w) * dilation_w).to(dtype) + take(shifts, 1)
        terms, columns = [], _neighbours(g, x, width)
        for row, row_weight in _neighbours(g, y, height):
            if masks is not None:
                row_weight *= take(take(masks, position), 0)
            for column, column_weight in columns:
                corner = take(rows, first_rows + (row * (width + 2) + column) * offset_groups)
                terms.append(corner * unsqueeze(row_weight * column_weight, 3))
        samples = functools.reduce(operator.add, terms)
        grouped = permute(reshape(samples, images * pixels, groups, group_size), 1, 0, 2)
        return [total + g.op("MatMul", grouped.to(torch.float64), take(kernels, position))]

    zeros = full(g, 0, torch.float64, groups, images * pixels, filters / groups)
    (total,) = g.loop(positions, [zeros], add_position)
    split = reshape(total.to(dtype), groups, images, pixels, filters / groups)
    result = reshape(permute(split, 1, 0, 3, 2), images, filters, out_h, out_w)
    if bias is not None:
        result += unsqueeze(bias.to(dtype), 1, 2)
    return result.to(input.dtype).with_rank(4)

"""knn, radius, nearest and fps."""

from __future__ import annotations

from typing import Callable

import torch

from .._graph import Graph, Operand, Size, Value
from .arrays import (
    arange,
    at_least,
    at_most,
    concat,
    flat,
    full,
    highest,
    in_chunks,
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
    wide,
)
from .groups import slots_of
from .sparse import ind2ptr

_INFINITY = float("inf")


def _coordinate_dtype(*clouds: Value) -> torch.dtype:
    is_single = all(wide(points.dtype) == torch.float32 for points in clouds)
    return torch.float32 if is_single else torch.float64


def _columns(g: Graph, points: Value, dtype: torch.dtype) -> Value:
    """[coordinates, points], so that each operator's inner loop is a long one."""
    # Not Flatten, which the dynamo exporter turns into a Reshape that fails on no points.
    coordinates = reduce("Prod", vector(g, 1, points.sizes(1)))
    return permute(reshape(points.to(dtype), points.size(0), coordinates), 1, 0)


def _squared_lengths(columns: Value) -> Value:
    return reduce("Sum", columns * columns)


def _unit_vectors(g: Graph, columns: Value) -> Value:
    """As our kernel's: a vector of zeros gets an axis of its own."""
    exact = columns.to(torch.float64)
    largest = reduce("Max", g.op("Abs", exact), keep=True)
    is_zero = largest.equals(0)
    scaled = exact / where(is_zero, 1, largest)
    units = scaled / where(is_zero, 1, g.op("Sqrt", _squared_lengths(scaled)))
    return concat(0, units, is_zero.to(torch.float64)).to(columns.dtype)


def _cloud_of_each(g: Graph, points: Value, ptr: Value | None, batch: Value | None) -> Value:
    """Sorted. With `ptr`, a point of no cloud gets -1 or the count of clouds."""
    if ptr is not None:
        return slots_of(ptr, points.size(0)) - 1
    return full(g, 0, torch.int64, points.size(0)) if batch is None else batch.to(torch.int64)


def _search(
    g: Graph,
    x: Value,
    y: Value,
    clouds: tuple[Value | None, ...],
    choose: Callable[[Value, Value], Value],
    cosine: bool = False,
    ignore_same_index: bool = False,
) -> Value:
    """Compares a few queries at a time with every source of their clouds.

    `choose` gets [queries, sources] squared distances and which count, and gives [2, pairs].
    """
    ptr_x, ptr_y, batch_x, batch_y = clouds
    dtype = _coordinate_dtype(x, y)
    sources, queries = _columns(g, x, dtype), _columns(g, y, dtype)
    if static("cosine", cosine):
        sources, queries = _unit_vectors(g, sources), _unit_vectors(g, queries)
    cloud_x, cloud_y = _cloud_of_each(g, x, ptr_x, batch_x), _cloud_of_each(g, y, ptr_y, batch_y)

    def some_queries(start: Value, end: Value) -> list[Value]:
        own = unsqueeze(narrow(cloud_y, 0, start, end), 1)
        first = reduce("Sum", (cloud_x < take(cloud_y, start)).to(torch.int64))
        last = reduce("Sum", (cloud_x <= take(cloud_y, end - 1)).to(torch.int64))
        counts = own.equals(narrow(cloud_x, 0, first, last))
        if ptr_y is not None:
            counts &= (own >= 0) & (own < ptr_y.size(0) - 1)
        if static("ignore_same_index", ignore_same_index):
            counts &= ~unsqueeze(arange(g, start, end), 1).equals(arange(g, first, last))
        differences = unsqueeze(narrow(queries, 1, start, end), 2)
        differences -= unsqueeze(narrow(sources, 1, first, last), 1)
        pairs = choose(_squared_lengths(differences), counts)
        return [pairs + unsqueeze(vector(g, start, first), 1)]

    cost, allowed = x.size(0) * sources.size(0), (x.size(0) + y.size(0)) * 16
    none = full(g, 0, torch.int64, 2, 0)
    return in_chunks(y.size(0), cost, allowed, [none], 1, some_queries)[0].with_rank(2)


@lowers("knn")
def knn(
    g: Graph,
    x: Value,
    y: Value,
    k: Size,
    ptr_x: Value | None,
    ptr_y: Value | None,
    batch_x: Value | None,
    batch_y: Value | None,
    cosine: bool,
    ignore_same_index: bool,
) -> Value:
    def nearest_first(distances: Value, counts: Value) -> Value:
        wanted = vector(g, at_most(counts.size(1), k))
        order = g.op("TopK", where(counts, distances, _INFINITY), wanted, largest=0, outputs=2)[1]
        found = positions_of(flat(g.op("GatherElements", counts, order, axis=1)))
        queries = found / at_least(wanted, 1)
        return concat(0, unsqueeze(queries, 0), unsqueeze(take(flat(order), found), 0))

    clouds = ptr_x, ptr_y, batch_x, batch_y
    return _search(g, x, y, clouds, nearest_first, cosine, ignore_same_index)


@lowers("nearest")
def nearest(
    g: Graph,
    x: Value,
    y: Value,
    ptr_x: Value | None,
    ptr_y: Value | None,
    batch_x: Value | None,
    batch_y: Value | None,
) -> Value:
    return take(knn(g, y, x, 1, ptr_y, ptr_x, batch_y, batch_x, False, False), 1).with_rank(1)


@lowers("radius")
def radius(
    g: Graph,
    x: Value,
    y: Value,
    r: Operand,
    ptr_x: Value | None,
    ptr_y: Value | None,
    batch_x: Value | None,
    batch_y: Value | None,
    max_num_neighbors: Size,
    ignore_same_index: bool,
) -> Value:
    def lowest_first(distances: Value, counts: Value) -> Value:
        is_near = counts & (distances < scalar(g, r * r, distances.dtype))
        is_early = g.op("CumSum", is_near.to(torch.int64), 1) <= max_num_neighbors
        return g.op("NonZero", is_near & is_early)

    clouds = ptr_x, ptr_y, batch_x, batch_y
    return _search(g, x, y, clouds, lowest_first, False, ignore_same_index)


def _furthest_points(g: Graph, columns: Value, count: Value, start: Value) -> Value:
    def pick(_: Value, distances: Value, current: Value) -> list[Value]:
        from_current = _squared_lengths(columns - take(columns, current, 1))
        distances = g.op("Min", distances, from_current)
        return [distances, g.op("ArgMax", distances), current]

    unreached = full(g, _INFINITY, columns.dtype, columns.size(1))
    return flat(g.loop(count, [unreached, start], pick)[2])


@lowers("fps")
def fps(
    g: Graph,
    src: Value,
    ptr: Value | None,
    batch: Value | None,
    ratio: Operand | None,
    ratios: Value | None,
    count: Size | None,
    seed: object,
) -> Value:
    if ptr is None:
        ptr = vector(g, 0, src.size(0)) if batch is None else ind2ptr(g, batch, highest(batch) + 1)
    pointers = ptr.to(torch.int64)
    sizes = narrow(pointers, 0, 1) - narrow(pointers, 0, 0, -1)
    if count is not None:
        counts = at_most(sizes, count)
    else:
        if ratios is None:
            shares = scalar(g, ratio if ratio is not None else 0.5, torch.float32)
        else:
            is_exact = ratios.dtype == torch.float64 and ratios.rank > 0
            shares = flat(ratios).to(torch.float64 if is_exact else torch.float32)
            shares = narrow(shares, 0, 0, sizes.size(0))
        counts = g.op("Ceil", sizes.to(shares.dtype) * shares).to(torch.int64)
    if seed is None:
        starts = sizes * 0
    else:
        draws = g.op("RandomUniformLike", sizes.to(torch.float32))
        starts = at_most((draws * sizes.to(torch.float32)).to(torch.int64), sizes - 1)
    columns = _columns(g, src, _coordinate_dtype(src))

    def one_cloud(cloud: Value, picked: Value) -> list[Value]:
        first = take(pointers, cloud)
        own = narrow(columns, 1, first, take(pointers, cloud + 1))
        start = unsqueeze(take(starts, cloud), 0)
        return [concat(0, picked, first + _furthest_points(g, own, take(counts, cloud), start))]

    return g.loop(sizes.size(0), [full(g, 0, torch.int64, 0)], one_cloud)[0].with_rank(1)

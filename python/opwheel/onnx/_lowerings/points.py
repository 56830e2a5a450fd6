"""knn, radius, nearest and fps."""

from __future__ import annotations

from typing import Callable

import torch

from .._graph import Graph, Operand, Size, Value
from . import faults
from .arrays import (
    arange,
    at_least,
    at_most,
    concat,
    flat,
    full,
    in_chunks,
    is_finite,
    lowers,
    narrow,
    permute,
    positions_of,
    reduce,
    reshape,
    static,
    take,
    unless,
    unsqueeze,
    vector,
    where,
    widened,
)
from .distances import Keys, Metric, is_nearer, metric_for, squared_lengths
from .faults import Arguments, Faults, checks
from .groups import slots_of

_INFINITY = float("inf")


def _columns(g: Graph, points: Value) -> Value:
    """[coordinates, points], so that each operator's inner loop is a long one."""
    if points.dtype not in (torch.float64, torch.int64, torch.int32):
        points = points.to(torch.float32 if points.dtype.is_floating_point else torch.int32)
    # Not Flatten, which the dynamo exporter turns into a Reshape that fails on no points.
    coordinates = reduce("Prod", vector(g, 1, points.sizes(1)))
    return permute(reshape(points, points.size(0), coordinates), 1, 0)


def _in_float64(g: Graph, number: Operand) -> Value:
    """As a vector: the TorchScript exporter would compute with constant scalars in float32."""
    if isinstance(number, Value):
        return flat(number.to(torch.float64))
    return g.constant([number], torch.float64)


def _unit_vectors(g: Graph, columns: Value) -> Value:
    """As our kernel's: a vector of zeros gets an axis of its own."""
    exact = columns.to(torch.float64)
    largest = reduce("Max", g.op("Abs", exact), keep=True)
    is_zero = largest.equals(0)
    scaled = exact / where(is_zero, 1, largest)
    units = scaled / where(is_zero, 1, g.op("Sqrt", squared_lengths(scaled)))
    return concat(0, units, is_zero.to(torch.float64))


def _cloud_of_each(g: Graph, points: Value, ptr: Value | None, batch: Value | None) -> Value:
    """Sorted. With `ptr`, a point of no cloud gets -1 or the count of clouds."""
    if ptr is not None:
        return slots_of(ptr, points.size(0)) - 1
    if batch is None:
        return full(g, 0, torch.int64, points.size(0))
    return batch.to(torch.int64)


def _search(
    g: Graph,
    x: Value,
    y: Value,
    clouds: tuple[Value | None, ...],
    choose: Callable[[Metric, Keys, Value], Value],
    cosine: bool = False,
    ignore_same_index: bool = False,
) -> Value:
    """Compares a few queries at a time with every source of their clouds.

    `choose` gets [queries, sources] distances and which count, and gives [2, pairs].
    """
    ptr_x, ptr_y, batch_x, batch_y = clouds
    sources, queries = _columns(g, x), _columns(g, y)
    if static("cosine", cosine):
        dtype = torch.float32 if sources.dtype == queries.dtype == torch.float32 else torch.float64
        sources, queries = (_unit_vectors(g, each).to(dtype) for each in (sources, queries))
    metric = metric_for(sources, queries)
    source_parts, query_parts = metric.split(sources), metric.split(queries)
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
        distances = metric.between(
            [unsqueeze(narrow(part, 1, start, end), 2) for part in query_parts],
            [unsqueeze(narrow(part, 1, first, last), 1) for part in source_parts],
        )
        pairs = choose(metric, distances, counts)
        return [pairs + unsqueeze(vector(g, start, first), 1)]

    cost, allowed = x.size(0) * sources.size(0), (x.size(0) + y.size(0)) * 16
    none = full(g, 0, torch.int64, 2, 0)
    return in_chunks(y.size(0), cost, allowed, [none], 1, some_queries)[0].with_rank(2)


def _lowest(g: Graph, keys: Keys, wanted: Value) -> Value:
    """Their positions in each row. TopK is stable, so it sorts by one key after another."""
    order = None
    for place, key in reversed(list(enumerate(keys))):
        key = key if order is None else g.op("GatherElements", key, order, axis=1)
        moves = g.op("TopK", key, key.sizes(1) if place else wanted, largest=0, outputs=2)[1]
        order = moves if order is None else g.op("GatherElements", order, moves, axis=1)
    assert order is not None
    return order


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
    def nearest_first(_: Metric, distances: Keys, counts: Value) -> Value:
        wanted = vector(g, at_most(counts.size(1), k))
        order = _lowest(g, [where(counts, distances[0], _INFINITY), *distances[1:]], wanted)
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
    found = take(knn(g, y, x, 1, ptr_y, ptr_x, batch_y, batch_x, False, False), 1).with_rank(1)
    # A point whose cloud is not in y has found none.
    return unless(found.size(0) != x.size(0), found, "opwheel::nearest: y lacks a cloud")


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
    def lowest_first(metric: Metric, distances: Keys, counts: Value) -> Value:
        is_near = counts & is_nearer(distances, metric.bound(_in_float64(g, r)))
        is_early = g.op("CumSum", is_near.to(torch.int64), 1) <= max_num_neighbors
        return g.op("NonZero", is_near & is_early)

    clouds = ptr_x, ptr_y, batch_x, batch_y
    return _search(g, x, y, clouds, lowest_first, False, ignore_same_index)


def _furthest_points(
    g: Graph, metric: Metric, parts: list[Value], count: Value, start: Value
) -> Value:
    places = arange(g, 0, parts[0].size(1))

    def distances_from(sample: Value) -> Keys:
        """A sample gets less than any distance, and so never comes again."""
        first, *others = metric.between(parts, [take(part, sample, 1) for part in parts])
        return [where(places.equals(sample), -_INFINITY, first), *others]

    def pick(_: Value, *known: Value) -> list[Value]:
        best = known[0]
        for key in known[1:]:
            best = where(best.equals(reduce("Max", best)), key, -_INFINITY)
        sample = g.op("ArgMax", best)
        fresh = distances_from(sample)
        nearer = is_nearer(fresh, list(known))
        return [*(where(nearer, *pair) for pair in zip(fresh, known)), sample]

    return concat(0, start, flat(g.loop(count - 1, distances_from(start), pick)[-1]))


def _pointers(g: Graph, labels: Value) -> Value:
    """Of the clouds that have points, so that their labels cost nothing."""
    starts = positions_of(~labels.equals(narrow(g.op("Concat", [-1], labels, axis=0), 0, 0, -1)))
    return concat(0, starts, labels.sizes())


def _counts_by_ratio(g: Graph, sizes: Value, shares: Value, in_float64: bool) -> Value:
    """As count_by_ratio in csrc/ops/fps.cpp."""
    counts = sizes.to(torch.float64) * at_most(shares, 1)
    if not in_float64:
        rounded = sizes.to(torch.float32) * at_most(shares, 1).to(torch.float32)
        counts = where(sizes > 2**24, counts, rounded.to(torch.float64))
    counts = at_least(g.op("Ceil", counts).to(torch.int64), (shares > 0).to(torch.int64))
    return at_most(counts, sizes)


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
    labels = None if batch is None else _cloud_of_each(g, src, None, batch)
    if ptr is None:
        ptr = vector(g, 0, src.size(0)) if labels is None else _pointers(g, labels)
    pointers = ptr.to(torch.int64)
    sizes = narrow(pointers, 0, 1) - narrow(pointers, 0, 0, -1)
    if count is not None:
        counts = at_most(sizes, count)
    elif ratios is None:
        share = _in_float64(g, ratio if ratio is not None else 0.5)
        counts = _counts_by_ratio(g, sizes, share, False)
    else:
        shares = flat(ratios).to(torch.float64)
        own = arange(g, 0, sizes.size(0))
        if labels is not None:
            own = take(labels, narrow(pointers, 0, 0, -1)).to(torch.int64)
        # One ratio serves for all clouds.
        shares = take(shares, where(shares.size(0).equals(1), 0, own))
        in_float64 = ratios.dtype == torch.float64 and ratios.rank > 0
        counts = _counts_by_ratio(g, sizes, shares, in_float64)
    if seed is None:
        starts = sizes * 0
    else:
        draws = g.op("RandomUniformLike", sizes.to(torch.float32))
        starts = at_most((draws * sizes.to(torch.float32)).to(torch.int64), sizes - 1)
    columns = _columns(g, src)
    metric = metric_for(columns)
    parts, sampled = metric.split(columns), positions_of(counts > 0)

    def one_cloud(turn: Value, picked: Value) -> list[Value]:
        cloud = take(sampled, turn)
        first, last = take(pointers, cloud), take(pointers, cloud + 1)
        members = [narrow(part, 1, first, last) for part in parts]
        start = unsqueeze(take(starts, cloud), 0)
        found = _furthest_points(g, metric, members, take(counts, cloud), start)
        return [concat(0, picked, first + found)]

    return g.loop(sampled.size(0), [full(g, 0, torch.int64, 0)], one_cloud)[0].with_rank(1)


def _batch(name: str, given: Arguments) -> Faults:
    yield from faults.unsorted(name, given)
    if given.get(name) is not None and given[name].dtype.is_floating_point:
        labels = widened(given[name])
        yield name, labels.graph.op("Floor", labels) != labels


@checks("fps|knn|nearest|radius")
def _faults_of_clouds(given: Arguments) -> Faults:
    if given.get("ratios") is not None:
        ratios = given["ratios"].to(torch.float64)
        yield "ratios", ~(is_finite(ratios) & (ratios >= 0))
    for name, suffix in ("src", ""), ("x", "_x"), ("y", "_y"):
        if name in given:
            if given[name].dtype.is_floating_point:
                yield name, ~is_finite(widened(given[name]))
            yield from _batch(f"batch{suffix}", given)
            yield from faults.unlike(f"batch{suffix}", given, name)
            yield from faults.bad_pointers(f"ptr{suffix}", given, given[name].size(0))

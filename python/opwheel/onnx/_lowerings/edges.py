"""Message passing. It goes in chunks, since a value for each edge and feature is too much."""

from __future__ import annotations

from collections.abc import Callable

import torch

from .._graph import Graph, Operand, Size, Value
from . import faults
from .arrays import (
    at_least,
    flat,
    full,
    in_chunks,
    lowers,
    narrow,
    reduce,
    scalar,
    take,
    unsqueeze,
    where,
    widened,
)
from .faults import Arguments, Faults, checks
from .groups import Groups, accumulate, as_total, lined_up


@lowers("edge_sum")
def edge_sum(
    g: Graph, src: Value, source: Value, target: Value, weight: Value | None, dim_size: Size
) -> Value:
    rows, groups = as_total(src), Groups(lined_up(target, src, 0), 0, dim_size)

    def some_channels(start: Value, end: Value) -> list[Value]:
        messages = take(narrow(rows, -1, start, end), source.to(torch.int64))
        if weight is not None:
            messages = messages * unsqueeze(as_total(weight), -1)
        return [accumulate("sum", messages.with_rank(src.known_rank), groups, None, src.dtype)]

    none = full(g, 0, src.dtype, dim_size, src.sizes(1, -1), 0)
    width = g.op("Size", src) / at_least(src.size(0), 1)
    cost = source.size(0) * width / at_least(src.size(-1), 1)
    (result,) = in_chunks(src.size(-1), cost, width * dim_size, [none], -1, some_channels)
    return result.with_rank(src.known_rank)


def _scores(
    terms: Callable[[Value, Value], Value],
    left: Value,
    right: Value,
    left_index: Value,
    right_index: Value,
) -> Value:
    g, count = left.graph, left_index.size(0)

    def some_edges(start: Value, end: Value) -> list[Value]:
        ends = (
            as_total(take(rows, narrow(index.to(torch.int64), 0, start, end)))
            for rows, index in ((left, left_index), (right, right_index))
        )
        return [reduce("Sum", terms(*ends), -1).to(left.dtype)]

    none = full(g, 0, left.dtype, 0, left.sizes(1, -1))
    width = g.op("Size", left) / at_least(left.size(0), 1)
    allowed = count * width / at_least(left.size(-1), 1)
    (result,) = in_chunks(count, width, allowed, [none], 0, some_edges)
    return result.with_rank(left.known_rank and left.known_rank - 1)


@lowers("edge_dot")
def edge_dot(g: Graph, *pairs: Value) -> Value:
    return _scores(lambda left, right: left * right, *pairs)


@lowers("edge_leaky_dot")
def edge_leaky_dot(
    g: Graph,
    left: Value,
    right: Value,
    left_index: Value,
    right_index: Value,
    att: Value,
    negative_slope: Operand,
) -> Value:
    def terms(one: Value, other: Value) -> Value:
        both = one + other
        return where(both > 0, both, both * scalar(g, negative_slope, both.dtype)) * as_total(att)

    return _scores(terms, left, right, left_index, right_index)


@lowers("edge_softmax")
def edge_softmax(g: Graph, src: Value, index: Value, dim_size: Size | None) -> Value:
    values, count = widened(src), src.size(0)
    # The ids only tell the groups apart, and their ranks need a shorter table.
    ids, _, ranks, _ = g.op("Unique", flat(index.to(torch.int64)), outputs=4)
    groups = Groups(lined_up(ranks.with_rank(1), src, 0), 0, ids.size(0))
    largest = groups.combine("max", groups.filled(src, float("-inf"), values.dtype), values)
    weights = g.op("Exp", values - groups.spread(largest, count))
    shares = weights / groups.spread(accumulate("sum", weights, groups, None, values.dtype), count)
    return shares.to(src.dtype).with_rank(src.known_rank)


@checks("edge_sum")
def _faults_of_edge_sum(given: Arguments) -> Faults:
    yield from faults.outside("source", given, given["src"].size(0))
    yield from faults.outside("target", given, given["dim_size"])
    for name in "target", "weight":
        yield from faults.unlike(name, given, "source")


@checks("edge_(leaky_)?dot")
def _faults_of_scores(given: Arguments) -> Faults:
    for side in "left", "right":
        yield from faults.outside(f"{side}_index", given, given[side].size(0))
    yield from faults.unlike("right_index", given, "left_index")


@checks("edge_softmax")
def _faults_of_edge_softmax(given: Arguments) -> Faults:
    yield from faults.outside("index", given, given["dim_size"])
    yield from faults.unlike("index", given, "src")

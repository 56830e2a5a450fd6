"""The scatter family."""

from __future__ import annotations

from typing import Any

import torch

from .._graph import CannotExportError, Graph, Size, Value
from . import faults
from .arrays import (
    at_least,
    concat,
    flat,
    full,
    highest,
    lowers,
    reshape,
    static,
    take,
    where,
    widened,
)
from .faults import Arguments, Faults, checks
from .groups import Groups, accumulate, extreme, lined_up, reduce_segments, segments


def _checked_dim(dim: int, src: Value) -> int:
    if src.known_rank is None:
        return static("dim", dim)
    if not -src.rank <= static("dim", dim) < src.rank:
        raise CannotExportError(f"dim is {dim}, but src has {src.rank} dimensions")
    return dim % src.rank


@lowers("scatter_sum", "sum")
@lowers("scatter_mean", "floor_mean")
@lowers("scatter_mul", "mul")
@lowers("scatter_min", "min")
@lowers("scatter_max", "max")
def scatter(
    how: str,
    g: Graph,
    src: Value,
    index: Value,
    dim: int,
    initial: Value | None,
    dim_size: Size | None,
) -> list[Value]:
    dim = _checked_dim(dim, src)
    if initial is not None:
        dim_size = initial.size(dim)
    elif dim_size is None:
        dim_size = highest(index) + 1
    groups = Groups(lined_up(index, src, dim), dim, dim_size)
    if how == "mean_or_initial":
        how, is_empty = "mean", groups.populations(src.size(dim)).equals(0)
        initial = None if initial is None else where(is_empty, widened(initial), 0)
    if how in ("min", "max"):
        values, *others = extreme(how, src, groups, initial, None)
    else:
        values, others = accumulate(how, src, groups, initial, src.dtype), []
    return [each.with_rank(src.known_rank) for each in (values.to(src.dtype), *others)]


@lowers("segment_sum_coo", "sum")
@lowers("segment_mean_coo", "mean")
@lowers("_segment_mean_coo", "mean_or_initial")
@lowers("segment_min_coo", "min")
@lowers("segment_max_coo", "max")
def segment_coo(
    how: str, g: Graph, src: Value, index: Value, initial: Value | None, dim_size: Size | None
) -> list[Value]:
    return scatter(how, g, src, index, index.rank - 1, initial, dim_size)


def _with_outer_slots(per_segment: Value, groups: Groups) -> Value:
    zeros = full(per_segment.graph, 0, per_segment.dtype, groups.resized(per_segment, 1))
    return concat(groups.dim, zeros, per_segment, zeros)


@lowers("segment_sum_csr", "sum")
@lowers("segment_mean_csr", "mean")
@lowers("segment_min_csr", "min")
@lowers("segment_max_csr", "max")
def segment_csr(
    how: str, g: Graph, src: Value, indptr: Value, initial: Value | None
) -> list[Value]:
    dim = indptr.rank - 1
    groups = segments(indptr, src.size(dim), src, dim)
    initial = None if initial is None else _with_outer_slots(widened(initial), groups)
    results = reduce_segments(how, src, groups, src.dtype, initial)
    return [each.with_rank(src.known_rank) for each in results]


@lowers("_sum_of_group", "sum")
@lowers("_max_of_group", "max")
def of_own_group(
    how: str, g: Graph, src: Value, index: Value, dim: int, dim_size: Size | None
) -> Value:
    dim, values = _checked_dim(dim, src), widened(src)
    # The ids only tell the groups apart, and their ranks need a shorter table.
    ids, _, ranks, _ = g.op("Unique", flat(index.to(torch.int64)), outputs=4)
    ranks = reshape(ranks, index.sizes()).with_rank(index.known_rank)
    groups = Groups(lined_up(ranks, src, dim), dim, ids.size(0))
    if how == "sum":
        results = accumulate("sum", values, groups, None, values.dtype)
    else:
        worst = float("-inf")
        values = where(g.op("IsNaN", values), worst, values)
        results = groups.combine("max", groups.filled(src, worst, values.dtype), values)
        results = where(results > worst, results, 0)
    return groups.spread(results, src.size(dim)).to(src.dtype).with_rank(src.known_rank)


@lowers("_checked_for_out")
def checked_for_out(g: Graph, src: Value, out: Value) -> Value:
    """A graph's tensors have no strides."""
    return g.op("Identity", src).with_rank(src.known_rank)


@lowers("_gather")
def gather(g: Graph, src: Value, index: Value, dim: int, size: Size | None, mean: bool) -> Value:
    dim = _checked_dim(dim, src)
    if size is None and index.known_rank == 1 and not static("mean", mean):
        return take(src, index.to(torch.int64), dim).with_rank(src.known_rank)
    groups = Groups(lined_up(index, src, dim), dim, src.size(dim))
    size = groups.index.size(dim) if size is None else size
    values = widened(src)
    if static("mean", mean):
        values /= at_least(groups.populations(size), 1).to(values.dtype)
    return groups.spread(values, size).to(src.dtype).with_rank(src.known_rank)


@lowers("gather_coo")
def gather_coo(g: Graph, src: Value, index: Value) -> Value:
    return gather(g, src, index, index.rank - 1, None, False)


def _is_in_a_segment(groups: Groups) -> Value:
    return (groups.index > 0) & (groups.index + 1 < groups.count)


@lowers("gather_csr")
def gather_csr(g: Graph, src: Value, indptr: Value, initial: Value | None) -> Value:
    dim, values = indptr.rank - 1, widened(src)
    size = at_least(highest(indptr), 0) if initial is None else initial.size(dim)
    groups = segments(indptr, size, src, dim)
    result = groups.spread(_with_outer_slots(values, groups), size)
    if initial is not None:
        result = where(_is_in_a_segment(groups), result, initial.to(values.dtype))
    return result.to(src.dtype).with_rank(src.known_rank)


@lowers("softmax_csr")
def softmax_csr(g: Graph, src: Value, ptr: Value, dim: int) -> Value:
    dim, values = _checked_dim(dim, src), widened(src)
    size = src.size(dim)
    groups = segments(ptr.with_rank(1), size, src, dim)
    # A member that is alone gets 1 even if it is infinite.
    is_alone = groups.spread(groups.populations(size), size).equals(1)
    values = where(is_alone & ~g.op("IsNaN", values), 0, values)
    largest = groups.combine("max", groups.filled(src, float("-inf"), values.dtype), values)
    weights = g.op("Exp", values - groups.spread(largest, size))
    shares = weights / groups.spread(accumulate("sum", weights, groups, None, values.dtype), size)
    return where(_is_in_a_segment(groups), shares, 0).to(src.dtype).with_rank(src.known_rank)


def _count_of_groups(given: Arguments, dim: Any) -> Size | None:
    return given["dim_size"] if given["initial"] is None else take(given["initial"].sizes(), dim)


def _last_dim(index: Value) -> Size:
    return index.known_rank - 1 if index.known_rank else index.graph.op("Size", index.sizes()) - 1


def _size_along(tensor: Value, index: Value) -> Value:
    return take(tensor.sizes(), _last_dim(index))


@checks(r"scatter_\w+")
def _faults_of_scatter(given: Arguments) -> Faults:
    yield from faults.outside("index", given, _count_of_groups(given, given["dim"]))


@checks(r"_?segment_\w+_coo")
def _faults_of_segment_coo(given: Arguments) -> Faults:
    yield from faults.unsorted("index", given, _count_of_groups(given, _last_dim(given["index"])))


@checks(r"segment_\w+_csr")
def _faults_of_segment_csr(given: Arguments) -> Faults:
    indptr = given["indptr"]
    yield from faults.bad_pointers("indptr", given, _size_along(given["src"], indptr))
    if given["initial"] is not None:
        yield "indptr", at_least(indptr.size(-1), 1) != _size_along(given["initial"], indptr) + 1


@checks("_(sum|max)_of_group")
def _faults_of_of_group(given: Arguments) -> Faults:
    yield from faults.outside("index", given, given["dim_size"])


@checks("_gather")
def _faults_of_gather(given: Arguments) -> Faults:
    yield from faults.outside("index", given, take(given["src"].sizes(), given["dim"]))


@checks("gather_coo")
def _faults_of_gather_coo(given: Arguments) -> Faults:
    yield from faults.outside("index", given, _size_along(given["src"], given["index"]))


@checks("gather_csr")
def _faults_of_gather_csr(given: Arguments) -> Faults:
    indptr, groups = given["indptr"], _size_along(given["src"], given["indptr"])
    if given["initial"] is None:
        yield from faults.unsorted("indptr", given)
    else:
        yield from faults.bad_pointers("indptr", given, _size_along(given["initial"], indptr))
    yield "indptr", at_least(indptr.size(-1), 1) != groups + 1


@checks("softmax_csr")
def _faults_of_softmax(given: Arguments) -> Faults:
    yield from faults.bad_pointers("ptr", given, take(given["src"].sizes(), given["dim"]))

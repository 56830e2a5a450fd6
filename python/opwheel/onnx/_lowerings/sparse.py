"""The sparse family."""

from __future__ import annotations

import torch

from .._graph import Graph, Size, Value
from . import faults
from .arrays import (
    arange,
    at_least,
    at_most,
    full,
    in_chunks,
    lowers,
    narrow,
    reduce,
    scalar,
    static,
    take,
    unsqueeze,
    vector,
    widened,
)
from .faults import Arguments, Faults, checks
from .groups import as_total, reduce_segments, segments, slots_of


@lowers("ind2ptr")
def ind2ptr(g: Graph, ind: Value, size: Size) -> Value:
    # The entries before a row are counted just as the pointers before a member are.
    return slots_of(ind.to(torch.int64) + 1, size + 1).with_rank(1)


@lowers("ptr2ind")
def ptr2ind(g: Graph, ptr: Value, count: Size) -> Value:
    return (slots_of(ptr, count) - 1).with_rank(1)


@lowers("non_diag_mask")
def non_diag_mask(
    g: Graph, row: Value, col: Value, rows: Size, columns: Size, offset: Size
) -> Value:
    row, col, count = row.to(torch.int64), col.to(torch.int64), row.size(0)
    shift = at_most(at_least(scalar(g, offset), -scalar(g, rows)), columns)
    first_row = at_least(-shift, 0)
    length = at_least(at_most(rows - first_row, columns - at_least(shift, 0)), 0)
    diagonal_before = row - first_row + (col - row > shift).to(torch.int64)
    places = arange(g, 0, count) + at_most(at_least(diagonal_before, 0), length)
    mask = full(g, False, torch.bool, count + length)
    return g.op("ScatterElements", mask, places, ~(col - row).equals(shift)).with_rank(1)


@lowers("index_sort")
def index_sort(g: Graph, indices: Value) -> list[Value]:
    # TopK gives the lower position first among equal values.
    values, order = g.op("TopK", indices.to(torch.int64), indices.sizes(), outputs=2, largest=0)
    return [values.to(indices.dtype).with_rank(1), order.with_rank(1)]


def _multiply(
    how: str, g: Graph, rowptr: Value, col: Value, value: Value | None, dense: Value, results: int
) -> list[Value]:
    """Takes a few features at a time, since a message for each entry and feature is too much."""
    operand = widened(dense) if how in ("min", "max") else as_total(dense)
    col = col.to(torch.int64)
    entries, rows, features = col.size(0), rowptr.size(0) - 1, dense.size(-1)
    groups = segments(rowptr.with_rank(1), entries, dense, -2)
    weights = None if value is None else unsqueeze(value.to(operand.dtype), 1)

    def some_features(start: Value, end: Value) -> list[Value]:
        messages = take(narrow(operand, -1, start, end), col, -2)
        messages = (messages if weights is None else messages * weights).with_rank(dense.known_rank)
        return reduce_segments(how, messages, groups, dense.dtype)[:results]

    batches = reduce("Prod", vector(g, 1, dense.sizes(0, -2)))
    none = full(g, 0, torch.int64, dense.sizes(0, -2), rows, 0)
    empty = [none.to(dense.dtype), none][:results]
    cost, allowed = batches * entries, batches * rows * features
    joined = in_chunks(features, cost, allowed, empty, -1, some_features)
    return [each.with_rank(dense.known_rank) for each in joined]


@lowers("spmm_sum", "sum")
@lowers("spmm_mean", "mean")
@lowers("spmm_min", "min")
@lowers("spmm_max", "max")
def spmm(
    how: str, g: Graph, rowptr: Value, col: Value, value: Value | None, dense: Value
) -> list[Value]:
    return _multiply(how, g, rowptr, col, value, dense, 2 if how in ("min", "max") else 1)


@lowers("_spmm_extreme")
def spmm_extreme(
    g: Graph, rowptr: Value, col: Value, value: Value | None, dense: Value, largest: bool
) -> list[Value]:
    how = "max" if static("largest", largest) else "min"
    return _multiply(how, g, rowptr, col, value, dense, 1)


@checks("ind2ptr")
def _faults_of_ind2ptr(given: Arguments) -> Faults:
    yield from faults.unsorted("ind", given, given["size"])


@checks("ptr2ind")
def _faults_of_ptr2ind(given: Arguments) -> Faults:
    yield from faults.unsorted("ptr", given)
    ptr = given["ptr"].to(torch.int64)
    yield "ptr", (take(ptr, 0) != 0) | (take(ptr, -1) != given["count"])


@checks("non_diag_mask")
def _faults_of_non_diag_mask(given: Arguments) -> Faults:
    yield from faults.unsorted("row", given, given["rows"])
    yield from faults.outside("col", given, given["columns"])
    row, col = given["row"].to(torch.int64), given["col"].to(torch.int64)
    is_same_row = narrow(row, 0, 1) == narrow(row, 0, 0, -1)
    yield "col", is_same_row & (narrow(col, 0, 1) < narrow(col, 0, 0, -1))
    yield "col", col - row == given["offset"]


@checks(r"_?spmm_(sum|mean|min|max|extreme)")
def _faults_of_spmm(given: Arguments) -> Faults:
    yield from faults.bad_pointers("rowptr", given, given["col"].size(0))
    yield from faults.outside("col", given, given["dense"].size(-2))

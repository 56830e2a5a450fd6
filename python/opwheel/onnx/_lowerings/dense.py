"""Dense products, and arithmetic on chosen rows."""

from __future__ import annotations

import torch

from .._graph import CannotExportError, Graph, Value
from . import faults
from .arrays import concat, full, in_chunks, lowers, narrow, reduce, take, unsqueeze, where, widened
from .faults import Arguments, Faults, checks
from .groups import as_total, slots_of

_OPERATORS = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div"}


@lowers("sampled_op")
def sampled_op(
    g: Graph,
    left: Value,
    right: Value,
    left_index: Value | None,
    right_index: Value | None,
    op: str,
) -> Value:
    if op not in _OPERATORS:
        raise CannotExportError(f"op must be add, sub, mul or div, but is {op!r}")
    converts = op == "div" and not left.dtype.is_floating_point

    def rows(values: Value, index: Value | None) -> Value:
        values = values.to(torch.float64) if converts else widened(values)
        return values if index is None else take(values, index)

    result = g.op(_OPERATORS[op], rows(left, left_index), rows(right, right_index))
    return result.to(torch.float32 if converts else left.dtype).with_rank(2)


@checks("sampled_op")
def _faults_of_sampled_op(given: Arguments) -> Faults:
    for side in "left", "right":
        yield from faults.outside(f"{side}_index", given, given[side].size(0))
    # Else one row would be broadcast.
    left, right = (x if given[f"{x}_index"] is None else f"{x}_index" for x in ("left", "right"))
    yield from faults.unlike(right, given, left)


@lowers("segment_matmul")
def segment_matmul(g: Graph, input: Value, ptr: Value, other: Value) -> Value:
    """Takes a few rows at a time, since each needs its own copy of a matrix."""
    rows, count, width = as_total(input), input.size(0), other.size(2)
    slots, zeros = slots_of(ptr, count), full(g, 0, rows.dtype, 1, other.sizes(1))
    matrices = concat(0, zeros, other.to(rows.dtype), zeros)
    rows = where(unsqueeze((slots > 0) & (slots < ptr.size(0)), 1), rows, 0.0)

    def some_rows(start: Value, end: Value) -> list[Value]:
        own = take(matrices, narrow(slots, 0, start, end))
        return [reduce("Sum", unsqueeze(narrow(rows, 0, start, end), 2) * own, 1)]

    cost, none = input.size(1) * width, full(g, 0, rows.dtype, 0, width)
    (result,) = in_chunks(count, cost, count * width, [none], 0, some_rows)
    return result.to(input.dtype).with_rank(2)


@checks("segment_matmul")
def _faults_of_segment_matmul(given: Arguments) -> Faults:
    yield from faults.bad_pointers("ptr", given, given["input"].size(0))
    yield "ptr", given["ptr"].size(0) != given["other"].size(0) + 1

"""Dense products, and arithmetic on chosen rows."""

from __future__ import annotations

import torch

from .._graph import CannotExportError, Graph, Value
from . import faults
from .arrays import (
    arange,
    at_least,
    concat,
    full,
    lowers,
    narrow,
    reshape,
    static,
    take,
    unsqueeze,
    vector,
    where,
    widened,
)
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
    """One batch of products. Each segment is padded to whole blocks of the mean length."""
    rows, count, segments = as_total(input), input.size(0), ptr.size(0) + 1
    slots, bounds = slots_of(ptr, count), vector(g, 0, ptr.to(torch.int64).with_rank(1), count)
    block = at_least((count + segments - 1) / segments, 1)
    blocks_of = (narrow(bounds, 0, 1) - narrow(bounds, 0, 0, -1) + block - 1) / block
    first_blocks = vector(g, 0, g.op("CumSum", blocks_of, 0).with_rank(1))
    blocks, numbers = take(first_blocks, -1), arange(g, 0, count)
    places = take(first_blocks, slots) * block + numbers - take(bounds, slots)
    sources = g.op("ScatterElements", full(g, 0, torch.int64, blocks * block), places, numbers)

    zeros = full(g, 0, rows.dtype, 1, other.sizes(1))
    matrices = concat(0, zeros, other.to(rows.dtype), zeros)
    left = reshape(take(rows, sources), blocks, block, input.size(1))
    products = g.op("MatMul", left, take(matrices, slots_of(first_blocks, blocks) - 1))
    result = take(reshape(products, blocks * block, other.size(2)), places)
    is_member = unsqueeze((slots > 0) & (slots < ptr.size(0)), 1)
    return where(is_member, result, 0.0).to(input.dtype).with_rank(2)


@lowers("grouped_matmul")
def grouped_matmul(g: Graph, input: list[Value], other: list[Value]) -> list[Value]:
    if len(static("the length of input", input)) != len(static("the length of other", other)):
        raise CannotExportError(f"input has {len(input)} tensors, but other has {len(other)}")
    pairs = zip(input, other)
    return [g.op("MatMul", widened(x), widened(y)).to(x.dtype).with_rank(2) for x, y in pairs]


@checks("segment_matmul")
def _faults_of_segment_matmul(given: Arguments) -> Faults:
    yield from faults.bad_pointers("ptr", given, given["input"].size(0))
    yield "ptr", given["ptr"].size(0) != given["other"].size(0) + 1

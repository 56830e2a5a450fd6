"""What the lowerings of every family share."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable, TypeVar

import torch

from .._graph import CannotExportError, Graph, Operand, Size, Value

T = TypeVar("T")

LOWERINGS: dict[str, Callable[..., Any]] = {}

# This many elements are always allowed at a time: fewer would make a loop's steps too short.
_CHUNK_ELEMENTS = 1 << 21


def lowers(op: str, *first: Any) -> Callable[[T], T]:
    """`first` comes before the Graph, to tell apart the ops that share a lowering."""

    def add(lowering: Any) -> Any:
        LOWERINGS[f"opwheel::{op}"] = functools.partial(lowering, *first)
        return lowering

    return add


def static(name: str, value: T | Value) -> T:
    if isinstance(value, Value):
        raise CannotExportError(f"{name} must be a constant, but the model computes it")
    return value


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.int64


def widened(value: Value) -> Value:
    return value.to(wide(value.dtype))


def scalar(g: Graph, number: Operand, dtype: torch.dtype = torch.int64) -> Value:
    return number.to(dtype) if isinstance(number, Value) else g.constant(number, dtype)


def vector(g: Graph, *parts: Size) -> Value:
    """Joins numbers, scalars, and Values that are known to be vectors."""
    if not any(isinstance(part, Value) for part in parts):
        return g.constant(parts, torch.int64)
    rows = [
        [part] if not isinstance(part, Value) else part if part.known_rank else unsqueeze(part, 0)
        for part in parts
    ]
    return g.op("Concat", *rows, axis=0).with_rank(1)


def unsqueeze(value: Value, *axes: int) -> Value:
    return value.graph.op("Unsqueeze", value, list(axes)) if axes else value


def reshape(value: Value, *sizes: Size) -> Value:
    return value.graph.op("Reshape", value, vector(value.graph, *sizes), allowzero=1)


def flat(value: Value) -> Value:
    return value.graph.op("Reshape", value, [-1])


def permute(value: Value, *order: int) -> Value:
    return value.graph.op("Transpose", value, perm=order)


def narrow(value: Value, axis: int, start: Size, end: Size = 2**62) -> Value:
    g = value.graph
    return g.op("Slice", value, vector(g, start), vector(g, end), [axis])


def take(value: Value, index: Size | list[int], axis: int = 0) -> Value:
    return value.graph.op("Gather", value, index, axis=axis)


def concat(axis: int, first: Value, *others: Any) -> Value:
    return first.graph.op("Concat", first, *others, axis=axis)


def full(g: Graph, number: Operand, dtype: torch.dtype, *sizes: Size) -> Value:
    return g.op("Expand", scalar(g, number, dtype), vector(g, *sizes))


def arange(g: Graph, start: Size, end: Size) -> Value:
    return g.op("Range", scalar(g, start), scalar(g, end), 1)


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    return condition.graph.op("Where", condition, chosen, otherwise)


# Not Min and Max, which in onnxruntime compare some int64 by their lower halves.


def at_least(value: Value, bound: Operand) -> Value:
    return where(value < bound, bound, value)


def at_most(value: Value, bound: Operand) -> Value:
    return where(value > bound, bound, value)


def reduce(how: str, value: Value, axis: int = 0, keep: bool = False) -> Value:
    return value.graph.op(f"Reduce{how}", value, [axis], keepdims=int(keep))


def highest(index: Value) -> Value:
    """-1 if there is none."""
    return reduce("Max", concat(0, flat(index.to(torch.int64)), [-1]))


def is_finite(value: Value) -> Value:
    return value.graph.op("Abs", value) < float("inf")


def all_along(holds: Value, axis: int) -> Value:
    """Keeps the axis."""
    return reduce("Min", holds.to(torch.int32), axis, keep=True) > 0


def positions_of(holds: Value) -> Value:
    return flat(holds.graph.op("NonZero", holds))


def unless(is_wrong: Value, value: Value, fault: str) -> Value:
    """ONNX has no assertion. So where anything is wrong, a Gather fails to read the value."""
    verdict = reduce("Max", concat(0, flat(is_wrong).to(torch.int32), [0]))
    passed = take(unsqueeze(value, 0), verdict).with_rank(value.known_rank)
    passed.name = value.name
    value.graph._name_node(passed, fault)
    return passed


def in_chunks(
    count: Value,
    cost: Value,
    allowed: Value,
    empty: Sequence[Value],
    axis: int,
    body: Callable[[Value, Value], Sequence[Value]],
) -> list[Value]:
    """Joins along `axis`, to `empty`, what `body(start, end)` gives for ranges of `count` items.

    An item takes `cost` elements of memory, and a range about `allowed`. That should be no less
    than the size of the results, or else joining them would take longer than making them.
    """
    step = at_least(at_least(allowed, _CHUNK_ELEMENTS) / at_least(cost, 1), 1)

    def append(trip: Value, *so_far: Value) -> list[Value]:
        start = trip * step
        parts = body(start, at_most(start + step, count))
        return [concat(axis, *pair) for pair in zip(so_far, parts)]

    return count.graph.loop((count + step - 1) / step, empty, append)

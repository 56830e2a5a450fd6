"""Distances between points, in the arithmetic that our kernels would choose for them.

A distance is a list of float64 keys, the most significant first. They order as the distances do,
and are all finite.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Callable

import torch

from .._graph import Value
from .arrays import at_least, at_most, concat, flat, reduce, scalar, unsqueeze, where

Keys = list[Value]

_BASE = 2**16
# Of an int64. A float that meets one gets as many more, after the point.
_DIGITS = 4
_DIGITS_PER_KEY = 3


def squared_lengths(columns: Value) -> Value:
    return reduce("Sum", columns * columns)


def is_nearer(first: Keys, second: Keys) -> Value:
    """Keys that `first` lacks at the end count as 0."""
    nearer = None
    for place, bound in reversed(list(enumerate(second))):
        key = first[place] if place < len(first) else scalar(bound.graph, 0, torch.float64)
        nearer = key < bound if nearer is None else (key < bound) | (key.equals(bound) & nearer)
    assert nearer is not None
    return nearer


@dataclass
class Metric:
    # From [coordinates, points] to the parts that `between` takes, each of that shape.
    split: Callable[[Value], list[Value]]
    # The first axis is summed, and the others broadcast.
    between: Callable[[Sequence[Value], Sequence[Value]], Keys]
    # Just the distances below this are within the radius, which is a float64 of shape [1].
    bound: Callable[[Value], Keys]


def _fits_float32(*clouds: Value) -> Value:
    """As arithmetic_with in csrc/ops/clouds.cpp, for float32 [coordinates, points]."""
    g = clouds[0].graph
    sizes = g.op("Abs", concat(0, *map(flat, clouds), [1.0]))
    smallest = reduce("Min", where(sizes > 0, sizes, 1))
    gap, dims = reduce("Max", sizes).to(torch.float64) * 2, clouds[0].size(0)
    return (smallest >= 2.0**-40) & (gap * gap * dims.to(torch.float64) < 2.0**127) & (dims <= 1024)


def _float32_metric(in_float32: Value) -> Metric:
    """Where float32 will do, it rounds as our kernels do. A loop of one trip stands for an If."""

    def between(first: Sequence[Value], second: Sequence[Value]) -> Keys:
        def in_float64(*_: Value) -> Keys:
            return [squared_lengths(first[0].to(torch.float64) - second[0].to(torch.float64))]

        usual = squared_lengths(first[0] - second[0]).to(torch.float64)
        return usual.graph.loop((~in_float32).to(torch.int64), [usual], in_float64)

    def bound(r: Value) -> Keys:
        square = r * r
        square = where(in_float32, square.to(torch.float32).to(torch.float64), square)
        # Points that coincide are within any radius but 0.
        return [where(r > 0, at_least(square, 2.0**-1022), square)]

    return Metric(lambda columns: [columns], between, bound)


def _scaled_between(first: Sequence[Value], second: Sequence[Value]) -> Keys:
    """Squares have twice the exponents of a float64. So tiny distances take the negative keys."""
    g, gaps = first[0].graph, first[0] - second[0]
    plain = squared_lengths(gaps)
    tiny = g.op("Sqrt", squared_lengths(gaps * 2.0**600))
    huge = g.op("Sqrt", squared_lengths(first[0] * 2.0**-600 - second[0] * 2.0**-600))
    not_tiny = where(plain > 2.0**200, huge, plain * 2.0**-750)
    return [where(plain < 2.0**-200, -1.0 / at_least(tiny, 2.0**-600), not_tiny)]


def _scaled_bound(r: Value) -> Keys:
    origin = r.graph.constant([[0.0]], torch.float64)
    return _scaled_between([unsqueeze(r, 0)], [origin])


def _digits(columns: Value) -> list[Value]:
    """In float64, the highest first. That one has no limit, and a float's last keeps a fraction."""
    g, digits = columns.graph, []
    if not columns.dtype.is_floating_point:
        rest = columns.to(torch.int64)
        for _ in range(_DIGITS - 1):
            digits.append(g.op("Mod", rest, _BASE))
            rest = (rest - digits[-1]) / _BASE
        return [each.to(torch.float64) for each in (rest, *reversed(digits))]
    rest = columns.to(torch.float64) * float(_BASE) ** (1 - _DIGITS)
    for _ in range(2 * _DIGITS - 1):
        digits.append(where(rest < 0, g.op("Ceil", rest), g.op("Floor", rest)))
        rest = (rest - digits[-1]) * _BASE
    return [*digits, rest]


def _exact_length(gaps: Sequence[Value]) -> Keys:
    """Squares numbers of several digits by long multiplication, in which no float64 rounds."""
    g, count = gaps[0].graph, len(gaps)
    digits: list[Value] = []
    carry = None
    for place in reversed(range(2 * count - 1)):
        pairs = [(i, place - i) for i in range(count) if i <= place - i < count]
        products = [gaps[i] * gaps[j] * 2 if i < j else gaps[i] * gaps[i] for i, j in pairs]
        total = reduce("Sum", sum(products[1:], products[0]))
        total = total if carry is None else total + carry
        carry = g.op("Floor", total / _BASE)
        digits.insert(0, total - carry * _BASE if place else total)
    # The highest digit has no limit, and so is a key of its own.
    keys = digits[:1]
    for first in range(1, len(digits), _DIGITS_PER_KEY):
        key, *others = digits[first : first + _DIGITS_PER_KEY]
        for digit in others:
            key = key * _BASE + digit
        keys.append(key)
    return keys


def _exact_between(first: Sequence[Value], second: Sequence[Value]) -> Keys:
    longer, shorter = sorted((first, second), key=len, reverse=True)
    gaps = [a - b for a, b in zip(longer, shorter)]
    rest = [a.graph.op("Expand", a, gaps[0].sizes()) for a in longer[len(shorter) :]]
    return _exact_length([*gaps, *rest])


def _exact_bound(r: Value) -> Keys:
    # So that its own square stays in range.
    r = where(r > 0, at_least(at_most(r, 2.0**550), 2.0**-550), r)
    return _exact_length(_digits(unsqueeze(r, 0)))


def metric_for(*clouds: Value) -> Metric:
    """Each cloud is [coordinates, points]. See Note [Extreme points] in the kernels."""
    dtypes = {each.dtype for each in clouds}
    if not all(dtype.is_floating_point for dtype in dtypes):
        return Metric(_digits, _exact_between, _exact_bound)
    if torch.float64 in dtypes:
        return Metric(lambda each: [each.to(torch.float64)], _scaled_between, _scaled_bound)
    return _float32_metric(_fits_float32(*clouds))

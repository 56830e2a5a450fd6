"""Reductions over groups, which the scatter and the sparse family share."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from .._graph import Operand, Size, Value
from .arrays import (
    arange,
    at_least,
    full,
    is_finite,
    narrow,
    reshape,
    scalar,
    unsqueeze,
    vector,
    where,
    widened,
)


def slots_of(pointers: Value, count: Size) -> Value:
    """For each of `count` members, how many pointers along the last axis lie at or before it.

    So group i has the slot i + 1, and the first and last slot hold the members of no group.
    """
    g, pointers = pointers.graph, pointers.to(torch.int64)
    none = full(g, 0, torch.int64, pointers.sizes(0, -1), count + 1)
    ones = full(g, 1, torch.int64, pointers.sizes())
    marks = g.op("ScatterElements", none, pointers, ones, axis=-1, reduction="add")
    return narrow(g.op("CumSum", marks, -1), -1, 0, -1)


def _rank_of(value: Value) -> Size:
    return value.sizes().size(0) if value.known_rank is None else value.known_rank


def lined_up(index: Value, members: Value, dim: int) -> Value:
    """Gives `index` the members' rank. A vector lies along `dim`; any other leads."""
    g, own, rank = index.graph, _rank_of(index), _rank_of(members)
    index, place = index.to(torch.int64), rank + dim if dim < 0 else dim
    if isinstance(own, int) and isinstance(rank, int) and isinstance(place, int):
        first = place if own == 1 else 0
        return unsqueeze(index, *range(first), *range(first + own, rank))
    # In a scripted model, the exporter loses ranks at branches.
    before = where(scalar(g, own).equals(1), scalar(g, place), 0)
    ones = [full(g, 1, torch.int64, n).with_rank(1) for n in (before, rank - before - own)]
    return reshape(index, ones[0], index.sizes(), ones[1])


@dataclass
class Groups:
    """`index` has the members' rank, and broadcasts to their shape."""

    index: Value
    dim: int
    count: Size

    def resized(self, like: Value, size: Size) -> Value:
        after = [] if self.dim == -1 else [like.sizes(self.dim + 1)]
        return vector(like.graph, like.sizes(0, self.dim), size, *after)

    def filled(self, like: Value, number: Operand, dtype: torch.dtype) -> Value:
        return full(like.graph, number, dtype, self.resized(like, self.count))

    def combine(self, how: str, start: Value, members: Value) -> Value:
        g = members.graph
        index = g.op("Expand", self.index, members.sizes())
        return g.op("ScatterElements", start, index, members, axis=self.dim, reduction=how)

    def spread(self, per_group: Value, members: Size) -> Value:
        g = per_group.graph
        index = g.op("Expand", self.index, self.resized(per_group, members))
        return g.op("GatherElements", per_group, index, axis=self.dim)

    def populations(self, members: Size) -> Value:
        """Broadcasts to the shape of a result."""
        ones = full(self.index.graph, 1, torch.int64, self.resized(self.index, members))
        return self.combine("add", self.filled(self.index, 0, torch.int64), ones)


def as_total(value: Value) -> Value:
    """In the dtype of a sum or a product: in float32, a long one stalls or overflows."""
    return value.to(torch.float64 if value.dtype.is_floating_point else torch.int64)


def _integer_mean(floors: bool, members: Value, groups: Groups, start: Value, size: Value) -> Value:
    """Sums the quotients and the remainders apart, since the sum itself may not fit."""
    g = members.graph
    size = g.op("Expand", size, start.sizes())
    own_size = groups.spread(size, members.size(groups.dim))
    quotients, first = members / own_size, start / size
    rest = groups.combine("add", start - first * size, members - quotients * own_size)
    above = g.op("Mod", rest, size)
    floor = groups.combine("add", first, quotients) + (rest - above) / size
    return floor if floors else floor + ((floor < 0) & (above > 0)).to(torch.int64)


def accumulate(
    how: str, src: Value, groups: Groups, initial: Value | None, dtype: torch.dtype
) -> Value:
    """`how` is sum, mul, mean, or floor_mean, which rounds integers down. Gives `dtype`."""
    members = as_total(src)
    if initial is None:
        start = groups.filled(src, int(how == "mul"), members.dtype)
    else:
        start = initial.to(members.dtype)
    if how == "mul":
        return groups.combine("mul", start, members).to(dtype)
    size = None if how == "sum" else at_least(groups.populations(src.size(groups.dim)), 1)
    if size is not None and not dtype.is_floating_point:
        return _integer_mean(how == "floor_mean", members, groups, start, size).to(dtype)

    def result(start: Value, members: Value) -> Value:
        total = groups.combine("add", start, members)
        return total if size is None else total / size.to(total.dtype)

    plain = result(start, members)
    if dtype != torch.float64:
        return plain.to(dtype)
    # As CarefulSum<double> of the kernels.
    shrunken = result(start * 2.0**-64, members * 2.0**-64)
    return where(is_finite(plain), plain, shrunken * 2.0**64)


def extreme(
    how: str, src: Value, groups: Groups, initial: Value | None, saturates_as: torch.dtype | None
) -> tuple[Value, Value]:
    """The min or max, and its position.

    A group with members but no winner gives 0, or the furthest finite value of `saturates_as`.
    """
    g, members, size = src.graph, widened(src), src.size(groups.dim)
    is_float, is_max = members.dtype.is_floating_point, how == "max"
    worst: float = -(2**63) if is_max else 2**63 - 1
    if is_float:
        worst = float("-inf" if is_max else "inf")
        members = where(g.op("IsNaN", members), worst, members)
    start = groups.filled(src, worst, members.dtype)
    best = groups.combine(how, start, members)

    fallback: Operand = 0
    if initial is not None:
        fallback = start = initial.to(members.dtype)
    has_winner = best > start if is_max else best < start
    if initial is None and not is_float:
        has_winner = groups.populations(size) > 0
    elif is_float and saturates_as is not None:
        limits = torch.finfo(saturates_as)
        limit = g.constant(limits.min if is_max else limits.max, members.dtype)
        fallback = where(groups.populations(size) > 0, limit, 0)

    positions = lined_up(arange(g, 0, size).with_rank(1), src, groups.dim)
    candidates = where(members.equals(groups.spread(best, size)), positions, size)
    first = groups.combine("min", groups.filled(src, size, torch.int64), candidates)
    return where(has_winner, best, fallback), where(has_winner, first, size)


def segments(pointers: Value, count: Size, like: Value, dim: int) -> Groups:
    """For `count` members with the rank of `like`. Has a group too many at each end."""
    slots = slots_of(pointers, count).with_rank(pointers.known_rank)
    return Groups(lined_up(slots, like, dim), dim, pointers.size(-1) + 1)


def reduce_segments(
    how: str, src: Value, groups: Groups, dtype: torch.dtype, initial: Value | None = None
) -> list[Value]:
    """The result in `dtype`, and for a min or max also the positions."""
    if how in ("min", "max"):
        values, *others = extreme(how, src, groups, initial, dtype if initial is None else None)
    else:
        values, others = accumulate(how, src, groups, initial, dtype), []
    return [narrow(each, groups.dim, 1, -1) for each in (values.to(dtype), *others)]

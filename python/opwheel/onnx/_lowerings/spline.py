"""spline_basis and spline_weighting."""

from __future__ import annotations

import torch

from .._graph import CannotExportError, Graph, Value
from . import faults
from .arrays import (
    concat,
    full,
    in_chunks,
    lowers,
    narrow,
    reduce,
    reshape,
    static,
    take,
    unsqueeze,
    where,
    widened,
)
from .faults import Arguments, Faults, checks


def _pieces(t: Value, degree: int) -> list[Value]:
    """The uniform B-splines that are not 0 at `t` within an interval."""
    rest = 1 - t
    if degree == 1:
        return [rest, t]
    if degree == 2:
        return [rest * rest / 2, t * rest + 0.5, t * t / 2]
    inner = [(u * u * (3 * u - 6) + 4) / 6 for u in (t, rest)]
    return [rest * rest * rest / 6, *inner, t * t * t / 6]


@lowers("spline_basis")
def spline_basis(
    g: Graph, pseudo: Value, kernel_size: Value, is_open_spline: Value, degree: int
) -> list[Value]:
    if static("degree", degree) not in (1, 2, 3):
        raise CannotExportError(f"degree must be 1, 2 or 3, but is {degree}")
    coordinates, sizes, edges = widened(pseudo), kernel_size.to(torch.int64), pseudo.size(0)
    is_open = (~is_open_spline.to(torch.int64).equals(0)).to(torch.int64)
    # As position_of in csrc/kernels/points/spline_pieces.h.
    intervals = sizes - is_open * degree
    exact = coordinates.to(torch.float64) * intervals.to(torch.float64)
    positions = where(intervals <= 256, exact.to(coordinates.dtype).to(torch.float64), exact)

    def add_axis(axis: Value, basis: Value, index: Value, step: Value) -> list[Value]:
        position, size = unsqueeze(take(positions, axis, 1), 1, 2), take(sizes, axis)
        within = (position - g.op("Floor", position)).to(coordinates.dtype)
        pieces = concat(1, *_pieces(within, degree))
        following = g.constant([[piece] for piece in range(degree + 1)])
        knots = g.op("Mod", position.to(torch.int64) + following, size)
        terms = basis.size(1) * (degree + 1)
        return [
            reshape(pieces * unsqueeze(basis, 1), edges, terms),
            reshape(knots * step + unsqueeze(index, 1), edges, terms),
            step * size,
        ]

    start = [full(g, 1, coordinates.dtype, edges, 1), full(g, 0, torch.int64, edges, 1)]
    basis, index, _ = g.loop(pseudo.size(1), [*start, g.constant(1)], add_axis)
    return [basis.to(pseudo.dtype).with_rank(2), index.with_rank(2)]


@lowers("spline_weighting")
def spline_weighting(g: Graph, x: Value, weight: Value, basis: Value, weight_index: Value) -> Value:
    """Takes a few edges at a time, since each needs its own copies of some matrices."""
    # A runtime's float32 MatMul may add any count of terms one by one.
    features = x.to(torch.float64)
    matrices, shares = weight.to(features.dtype), basis.to(features.dtype)
    index, edges, width = weight_index.to(torch.int64), x.size(0), weight.size(2)

    def some_edges(start: Value, end: Value) -> list[Value]:
        depth = basis.size(1) * x.size(1)
        own = reshape(take(matrices, narrow(index, 0, start, end)), end - start, depth, width)
        scaled = unsqueeze(narrow(shares, 0, start, end), 2)
        scaled *= unsqueeze(narrow(features, 0, start, end), 1)
        return [reduce("Sum", g.op("MatMul", reshape(scaled, end - start, 1, depth), own), 1)]

    cost, none = basis.size(1) * x.size(1) * width, full(g, 0, features.dtype, 0, width)
    (result,) = in_chunks(edges, cost, edges * width, [none], 0, some_edges)
    return result.to(x.dtype).with_rank(2)


@checks("spline_basis")
def _faults_of_spline_basis(given: Arguments) -> Faults:
    is_open = given["is_open_spline"].to(torch.int64) != 0
    intervals = given["kernel_size"].to(torch.int64) - is_open.to(torch.int64) * given["degree"]
    yield "kernel_size", intervals < 0
    pseudo = widened(given["pseudo"])
    positions = pseudo * intervals.to(pseudo.dtype)
    yield "pseudo", ~((positions > -1) & (positions < 2.0**60))


@checks("spline_weighting")
def _faults_of_spline_weighting(given: Arguments) -> Faults:
    yield from faults.outside("weight_index", given, given["weight"].size(0))

"""box_iou, nms and batched_nms."""

from __future__ import annotations

import numpy
import torch

from .._graph import Graph, Operand, Value
from . import faults
from .arrays import (
    all_along,
    arange,
    at_most,
    concat,
    flat,
    full,
    highest,
    is_finite,
    lowers,
    narrow,
    positions_of,
    reshape,
    scalar,
    take,
    unsqueeze,
    vector,
    where,
    widened,
)
from .faults import Arguments, Faults, checks


def _fields(boxes: Value) -> list[Value]:
    return [take(boxes, i, -1) for i in range(4)]


def _iou_of_sides(g: Graph, a: list[Value], b: list[Value], shared: list[Value]) -> Value:
    overlap = g.op("Max", shared[0], 0) * g.op("Max", shared[1], 0)
    return overlap / (a[0] * a[1] + b[0] * b[1] - overlap)


def _halved_if_huge(g: Graph, *sets: Value) -> list[Value]:
    """So that no difference overflows."""
    numbers = concat(0, *map(flat, sets))
    is_huge = highest(is_finite(numbers) & ~is_finite(numbers + numbers)) > 0
    return [each / (is_huge.to(each.dtype) + 1) for each in sets]


def _iou(g: Graph, first: Value, second: Value) -> Value:
    """Both have the four coordinates along their last axis, and broadcast."""
    a, b = _fields(first), _fields(second)
    own, other = ([each[i + 2] - each[i] for i in (0, 1)] for each in (a, b))
    shared = [g.op("Min", a[i + 2], b[i + 2]) - g.op("Max", a[i], b[i]) for i in (0, 1)]
    plain = _iou_of_sides(g, own, other, shared)

    # Where an area leaves the range, ratios of sides do not.
    times = [(each[0] / shared[0]) * (each[1] / shared[1]) for each in (own, other)]
    overlap = (shared[0] > 0) & (shared[1] > 0)
    in_range = (shared[0] * shared[1] >= torch.finfo(first.dtype).tiny) & (plain > 0)
    are_finite = [is_finite(each[0]) & is_finite(each[1]) for each in (own, other)]
    are_flat = [each[0].equals(0) | each[1].equals(0) for each in (own, other)]
    is_defined = are_finite[0] & are_finite[1] & ~(are_flat[0] & are_flat[1])
    # Inverted boxes can have a union of 0 too.
    is_defined &= ~(own[0] / other[0] * (own[1] / other[1])).equals(-1)
    careful = where(overlap, 1 / (times[0] + times[1] - 1), 0)
    return where(is_defined & ~(overlap & in_range), careful, plain)


def _in_two_parts(boxes: Value) -> list[list[Value]]:
    """For each field, two float64 whose sum is exact."""
    nearest = boxes.to(torch.float64)
    if boxes.dtype != torch.int64:
        return [[each, boxes.graph.constant(0, torch.float64)] for each in _fields(nearest)]
    # 2**63 is no int64.
    nearest = at_most(nearest, 2.0**63 - 1024)
    rest = (boxes - nearest.to(torch.int64)).to(torch.float64)
    return [list(pair) for pair in zip(_fields(nearest), _fields(rest))]


def _iou_with_int64(g: Graph, first: Value, second: Value) -> Value:
    def sides(of_high: list[list[Value]], of_low: list[list[Value]]) -> list[Value]:
        pairs = zip(of_high[2:], of_low[:2])
        return [(high[0] - low[0]) + (high[1] - low[1]) for high, low in pairs]

    a, b = _in_two_parts(first), _in_two_parts(second)
    spans = sides(a, a), sides(b, b), sides(a, b), sides(b, a)
    return _iou_of_sides(g, *spans[:2], [g.op("Min", *each) for each in zip(*spans)])


@lowers("box_iou")
def box_iou(g: Graph, boxes1: Value, boxes2: Value) -> Value:
    dtypes = boxes1.dtype, boxes2.dtype
    result = torch.float64 if torch.float64 in dtypes else torch.float32
    dtype = result if all(each.is_floating_point for each in dtypes) else torch.float64
    rows, columns = unsqueeze(boxes1, -2), unsqueeze(boxes2, -3)
    if torch.int64 in dtypes:
        ious = _iou_with_int64(g, rows, columns)
    else:
        ious = _iou(g, *_halved_if_huge(g, rows.to(dtype), columns.to(dtype)))
    return ious.to(result).with_rank(boxes1.known_rank)


def _best_first(g: Graph, scores: Value) -> Value:
    """Ties keep their order, and NaN ranks first."""
    is_nan = g.op("IsNaN", scores)
    numbers = positions_of(~is_nan)
    order = g.op("TopK", take(scores, numbers), numbers.sizes(), outputs=2)[1]
    return concat(0, positions_of(is_nan), take(numbers, order))


def _survivors_by_operator(g: Graph, boxes: Value, threshold: float) -> Value:
    # The operator would turn an inverted box around. For us it overlaps nothing, as a point does.
    sides = narrow(boxes, 1, 2) - narrow(boxes, 1, 0, 2)
    proper = where(all_along((sides > 0) & is_finite(sides), 1), boxes, 0)
    rounded = numpy.float32(min(threshold, 1))
    if float(rounded) > threshold:
        rounded = numpy.nextafter(rounded, numpy.float32(0))
    count = boxes.size(0)
    falling = unsqueeze((count - arange(g, 0, count)).to(torch.float32), 0, 1)
    limits = vector(g, count), [float(rounded)]
    return take(g.op("NonMaxSuppression", unsqueeze(proper, 0), falling, *limits), 2, 1)


def _survivors_by_loop(g: Graph, boxes: Value, threshold: Operand) -> Value:
    (boxes,) = _halved_if_huge(g, boxes)

    def keep_first(_: Value, left: Value, kept: Value) -> list[Value]:
        first, others = narrow(left, 0, 0, 1), narrow(left, 0, 1)
        ious = _iou(g, take(boxes, first), take(boxes, others)).to(torch.float64)
        spared = positions_of(~(ious > scalar(g, threshold, torch.float64)))
        return [take(others, spared), concat(0, kept, first)]

    count = boxes.size(0)
    start = [arange(g, 0, count), full(g, 0, torch.int64, 0)]
    return g.loop(count, start, keep_first, lambda left, _: left.size(0) > 0)[1]


def _survivors(g: Graph, boxes: Value, threshold: Operand) -> Value:
    """Their positions among boxes that come best first."""
    if boxes.dtype != torch.float32 or isinstance(threshold, Value) or not threshold >= 0:
        return _survivors_by_loop(g, boxes, threshold)
    # The operator's areas stay in range for these. One of the two forms gets no boxes.
    sizes = g.op("Abs", boxes)
    is_unusual = ((sizes > 0) & (sizes < 2.0**-39)) | ((sizes > 2.0**61) & is_finite(sizes))
    in_loop = where(highest(is_unusual) > 0, boxes.size(0), 0)
    return concat(
        0,
        _survivors_by_operator(g, narrow(boxes, 0, in_loop), threshold),
        flat(_survivors_by_loop(g, narrow(boxes, 0, 0, in_loop), threshold)),
    )


def _ranked(g: Graph, boxes: Value, scores: Value) -> tuple[Value, Value]:
    order = _best_first(g, widened(scores))
    # An empty list of boxes makes a tensor of shape [0].
    return order, take(reshape(widened(boxes), boxes.size(0), 4), order)


@lowers("nms")
def nms(g: Graph, boxes: Value, scores: Value, iou_threshold: Operand) -> Value:
    order, ranked = _ranked(g, boxes, scores)
    return take(order, _survivors(g, ranked, iou_threshold)).with_rank(1)


@lowers("batched_nms")
def batched_nms(
    g: Graph, boxes: Value, scores: Value, idxs: Value, iou_threshold: Operand
) -> Value:
    """One class at a time: moving the classes apart instead would round the coordinates."""
    order, ranked = _ranked(g, boxes, scores)
    labels = take(widened(idxs), order)

    def one_class(_: Value, left: Value, kept: Value) -> list[Value]:
        own = take(labels, left)
        label = take(own, 0)
        # NaN is a label too.
        same = own.equals(label) | ~(own.equals(own) | label.equals(label))
        members = take(left, positions_of(same))
        survivors = take(members, _survivors(g, take(ranked, members), iou_threshold))
        return [take(left, positions_of(~same)), concat(0, kept, survivors)]

    count = boxes.size(0)
    start = [arange(g, 0, count), full(g, 0, torch.int64, 0)]
    kept = flat(g.loop(count, start, one_class, lambda left, _: left.size(0) > 0)[1])
    rising = g.op("TopK", kept, kept.sizes(), largest=0, outputs=2)[0]
    return take(order, rising).with_rank(1)


@checks("nms|batched_nms")
def _faults_of_nms(given: Arguments) -> Faults:
    yield from faults.unlike("scores", given, "boxes")
    yield from faults.unlike("idxs", given, "boxes")


@checks("box_iou")
def _faults_of_box_iou(given: Arguments) -> Faults:
    for name in "boxes1", "boxes2":
        yield name, given[name].size(-1) != 4

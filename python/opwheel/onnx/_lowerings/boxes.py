"""box_iou, nms and batched_nms."""

from __future__ import annotations

import numpy
import torch

from .._graph import Graph, Operand, Value
from .arrays import (
    all_along,
    arange,
    concat,
    flat,
    full,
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


def _iou(g: Graph, first: Value, second: Value) -> Value:
    """Both have the four coordinates along their last axis, and broadcast."""
    a, b = ([take(boxes, i, -1) for i in range(4)] for boxes in (first, second))
    width, height = (
        g.op("Max", g.op("Min", a[i + 2], b[i + 2]) - g.op("Max", a[i], b[i]), 0) for i in (0, 1)
    )
    overlap = width * height
    return overlap / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - overlap)


@lowers("box_iou")
def box_iou(g: Graph, boxes1: Value, boxes2: Value) -> Value:
    dtypes = boxes1.dtype, boxes2.dtype
    result = torch.float64 if torch.float64 in dtypes else torch.float32
    dtype = result if all(each.is_floating_point for each in dtypes) else torch.float64
    ious = _iou(g, unsqueeze(boxes1.to(dtype), -2), unsqueeze(boxes2.to(dtype), -3))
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
    if boxes.dtype == torch.float32 and not isinstance(threshold, Value) and threshold >= 0:
        return _survivors_by_operator(g, boxes, threshold)
    return _survivors_by_loop(g, boxes, threshold)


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

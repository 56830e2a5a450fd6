"""The forward and the second derivatives of the IoU, of upright and of rotated boxes.

Both come from each pair's gradient, in float64. At a kink it is that of csrc/kernels/vision.
"""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

from .dual import Dual, Number, constant, kept, linear, stack, total, where

# As kRounding in csrc/kernels/vision/rotated_box.h.
_ROUNDING = 2.0**-46


class _Upright:
    """Boxes [..., 4], in a unit in which no difference overflows."""

    def __init__(self, boxes: Number) -> None:
        self.low, self.high = boxes[..., :2] / 2, boxes[..., 2:] / 2
        self.sides = self.high - self.low

    def unit_with(self, other: _Upright) -> Tensor:
        return _positive(torch.maximum(constant(self.sides).abs(), constant(other.sides).abs()))

    def slopes(self, other: _Upright, unit: Tensor) -> tuple[Tensor, Number, Number]:
        """Where the two overlap or touch; the gradients of the shared area, and of its own."""
        # Edges that coincide take half each, as in torch's min and max.
        low_share = (constant(self.low - other.low).sign() + 1) / 2
        high_share = (constant(other.high - self.high).sign() + 1) / 2
        low = self.low * low_share + other.low * (1 - low_share)
        high = self.high * high_share + other.high * (1 - high_share)
        overlap = (constant(high) >= constant(low)).all(-1, keepdim=True)
        inner, outer = (_swapped(kept(overlap, each) / unit) for each in (high - low, self.sides))
        shared = _joined(-inner * low_share, inner * high_share)
        return overlap, shared, _joined(-outer, outer)

    @staticmethod
    def in_given_units(gradient: Number, unit: Tensor) -> Number:
        return gradient / _joined(unit, unit) / 2


class _Rotated:
    """Boxes [..., 5], likewise."""

    def __init__(self, boxes: Number) -> None:
        self.centre, self.sides = boxes[..., :2] / 2, boxes[..., 2:4] / 2
        # Whole quarter turns are taken out first, so that upright boxes stay exactly upright.
        degrees = constant(boxes)[..., 4:]
        within_turn = degrees.fmod(360)
        quarters = (within_turn / 90).round()
        rest = (boxes[..., 4:] + -degrees + (within_turn - 90 * quarters)) * (math.pi / 180)
        # The outward normals of the four sides, that of the width first.
        turns = (torch.arange(4, device=degrees.device) - quarters).remainder(4)
        cos, sin = (turns - 2).abs() - 1, 1 - (turns - 1).abs()
        self.normal = rest.cos() * cos + rest.sin() * sin, rest.cos() * sin - rest.sin() * cos

    def unit_with(self, other: _Rotated) -> Tensor:
        roots = [constant(each.sides).abs().sqrt().prod(-1, keepdim=True) for each in (self, other)]
        return _positive(torch.maximum(*roots))

    def halves(self, unit: Tensor) -> Number:
        return self.sides * constant(self.sides).sign() / unit / 2

    def slopes(self, other: _Rotated, unit: Tensor) -> tuple[Tensor, Number, Number]:
        """The shared area grows by how fast each stretch of our sides inside `other` moves out."""
        halves, limits = self.halves(unit), other.halves(unit)
        apart = (self.centre - other.centre) / unit
        overlap = constant(apart).abs().amax(-1, True) <= constant(halves + limits).sum(-1, True)
        overlap = overlap & self.has_area() & other.has_area()
        apart, reach = kept(overlap, apart), _joined(halves, halves)
        last = _swapped(reach)
        first, (x, y) = -last, self.normal
        skew = (constant(other.normal[0]) * constant(other.normal[1]))[..., :1].abs()
        blur = skew * constant(apart).abs().sum(-1, True) + constant(reach)
        share = overlap.double()
        for axis in slice(0, 1), slice(1, 2):
            along_x, along_y = (each[..., axis] for each in other.normal)
            outwards = (x * along_x + y * along_y) * reach
            middle = apart[..., :1] * along_x + apart[..., 1:] * along_y + outwards
            slope, limit = x * along_y - y * along_x, limits[..., axis]
            crosses = constant(slope).abs() > _ROUNDING
            if_parallel = _share_of_side(*map(constant, (middle, outwards, limit, blur)))
            share = share * torch.where(crosses, 1.0, if_parallel)
            slope, limit = kept(crosses, slope, 1.0), limit * constant(slope).sign()
            enters, leaves = (-limit - middle) / slope, (limit - middle) / slope
            first = where(crosses & (constant(enters) > constant(first)), enters, first)
            last = where(crosses & (constant(leaves) < constant(last)), leaves, last)
        lengths = kept(constant(first) < constant(last), last - first) * share
        turning = total(lengths * (last + first)) * (math.pi / 360)
        sizes = (lengths[..., :2] + lengths[..., 2:]) * constant(self.sides).sign() / 2
        shared = _joined(stack(total(lengths * x), total(lengths * y)), sizes, turning[..., None])
        own = linear(
            lambda part: torch.nn.functional.pad(part, (2, 1)), _swapped(self.sides) / unit
        )
        return overlap, shared, own

    def has_area(self) -> Tensor:
        return constant(self.sides).sign().prod(-1, keepdim=True) > 0

    @staticmethod
    def in_given_units(gradient: Number, unit: Tensor) -> Number:
        return _joined(gradient[..., :4] / unit / 2, gradient[..., 4:])


def _share_of_side(middle: Tensor, outwards: Tensor, limit: Tensor, blur: Tensor) -> Tensor:
    """Of one that is parallel to the other box's. Sides that coincide take half each."""
    gap, doubt = middle.abs() - limit, _ROUNDING * (blur + limit)
    coincides = (gap >= -doubt) & ((middle > 0) == (outwards > 0))
    return (gap <= doubt) * (1 - coincides.double() / 2)


def _positive(unit: Tensor) -> Tensor:
    return torch.where(unit > 0, unit, 1.0)


def _swapped(sides: Number) -> Number:
    return linear(lambda part: part.flip(-1), sides)


def _joined(*numbers: Number) -> Number:
    return linear(lambda *parts: torch.cat(parts, -1), *numbers)


def _gradients(rows: Number, columns: Number, iou: Number) -> list[Number]:
    """Of each pair, [..., N, M, fields], with respect to either box."""
    kind = _Upright if constant(rows).size(-1) == 4 else _Rotated
    # A box that is not finite must not spoil the sums of the others.
    finite = [constant(each).isfinite().all(-1, keepdim=True) for each in (rows, columns)]
    pair: list[Number] = [kind(kept(*each)) for each in zip(finite, (rows, columns))]
    unit = pair[0].unit_with(pair[1])
    sides = [each.sides / unit for each in pair]
    areas = sides[0][..., :1] * sides[0][..., 1:] + sides[1][..., :1] * sides[1][..., 1:]
    is_defined = finite[0] & finite[1] & (constant(areas) != 0)
    iou = kept(is_defined, iou[..., None])
    scale = (iou + 1) / kept(is_defined, areas, 1.0)

    def gradient(box: Number, other: Number) -> Number:
        overlap, shared, own = box.slopes(other, unit)
        slope = kept(is_defined & overlap, (shared * (iou + 1) - own * iou) * scale)
        return kind.in_given_units(slope, unit)

    return [gradient(*pair), gradient(*pair[::-1])]


class _Pairs:
    def __init__(
        self, boxes1: Tensor, boxes2: Tensor, along1: Tensor | None, along2: Tensor | None
    ) -> None:
        boxes1, boxes2 = boxes1.double(), boxes2.double()
        ours = torch.ops.opwheel
        self.iou = (ours.box_iou if boxes1.size(-1) == 4 else ours.box_iou_rotated)(boxes1, boxes2)
        self.rows, self.columns = (
            linear(
                partial(torch.unsqueeze, dim=dim),
                Dual(boxes, torch.zeros_like(boxes) if along is None else along.double()),
            )
            for boxes, along, dim in ((boxes1, along1, -2), (boxes2, along2, -3))
        )

    def tangent(self) -> Tensor:
        of_rows, of_columns = _gradients(self.rows.value, self.columns.value, self.iou)
        return total(of_rows * self.rows.slope + of_columns * self.columns.slope)


def iou_tangent(
    boxes1: Tensor, boxes2: Tensor, along1: Tensor | None, along2: Tensor | None
) -> Tensor:
    """The derivative of each IoU, as the boxes move along these."""
    return _Pairs(boxes1, boxes2, along1, along2).tangent()


def iou_curvature(
    out_grad: Tensor, boxes1: Tensor, boxes2: Tensor, along1: Tensor | None, along2: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The same for the gradients that `out_grad` gives the boxes."""
    pairs = _Pairs(boxes1, boxes2, along1, along2)
    of_rows, of_columns = _gradients(pairs.rows, pairs.columns, Dual(pairs.iou, pairs.tangent()))
    weights = out_grad.unsqueeze(-1)
    return (of_rows.slope * weights).sum(-2), (of_columns.slope * weights).sum(-3)

"""sampled_op: its Cases, and its corner cases with the right values written out."""

import math
import operator
from dataclasses import replace

import torch
from torch import tensor

from contract.case import FLOATS, INTEGERS, WIDTHS, Case, ints, nothing, unreachable, values
from contract.hard_groups import BIG, LONG, TIMESTAMP, tenths, zeros
from support import growing_inputs as grown

OPS = torch.ops.opwheel
ARITHMETIC = dict(mul=operator.mul, div=operator.truediv, add=operator.add, sub=operator.sub)


def sampled_op(left, right, left_index, right_index, op):
    return ARITHMETIC[op](
        left if left_index is None else left[left_index],
        right if right_index is None else right[right_index],
    )


def sampled_rows(dtype, op, count, width, left_rows=None, right_rows=None):
    """A side has an index if its count of rows is given. A divisor stays clear of 0."""
    left, right = (values(dtype, rows or count, width) for rows in (left_rows, right_rows))
    return dict(
        left=left,
        right=right + right.sign() if op == "div" else right,
        left_index=left_rows and torch.randint(left_rows, (count,)),
        right_index=right_rows and torch.randint(right_rows, (count,)),
        op=op,
    )


def samples(dtype):
    # A quotient of integers has another dtype.
    names = [op for op in ARITHMETIC if op != "div" or dtype.is_floating_point]
    for rows in (4, 3), (4, None), (None, 3), (None, None):
        yield from (sampled_rows(dtype, op, 5, 2, *rows) for op in names)
    for i, width in enumerate(WIDTHS):
        yield sampled_rows(dtype, names[i % len(names)], 12, width, 7, 9)
    yield from (sampled_rows(dtype, "mul", 0, 3, 2, 2), sampled_rows(dtype, "sub", 3, 0, 2))


def bad():
    rows = "but the count of {}'s rows is {}".format
    yield (
        dict(left_index=ints(0, 1, 4, 0, 0)),
        f"left_index holds 4 at position 2, {rows('left', 4)}",
    )
    yield dict(right_index=ints(3, 0, 0, 0, 0)), f"right_index holds 3 .*, {rows('right', 3)}"
    yield dict(right_index=ints(0, -1, 0, 0, 0)), "right_index must not be negative, but holds -1"
    yield dict(right_index=ints(0)), "left_index gives 5 rows, but right_index gives 1"
    yield dict(left_index=None), "left gives 4 rows, but right_index gives 5"
    yield dict(left_index=zeros(5, 1)), "left_index must be 1-dimensional"
    yield dict(left=torch.ones(4)), r"left must be 2-dimensional, but has shape \[4\]"
    yield dict(right=torch.ones(3, 1)), r"right must have shape \[3, 2\], but has shape \[3, 1\]"
    yield dict(op="pow"), "op must be add, sub, mul or div, but is 'pow'"


def whole(left, right, op):
    return dict(left=left[None], right=right[None], left_index=None, right_index=None, op=op)


def extreme():
    yield whole(ints(TIMESTAMP), ints(2), "add"), [[[TIMESTAMP + 2]]]
    yield whole(ints(2**63 - 1), ints(1), "add"), [[[-(2**63)]]]
    yield (
        whole(ints(1, -1, 0, 7), ints(0, 0, 0, 2), "div"),
        [[[math.inf, -math.inf, math.nan, 3.5]]],
    )
    yield whole(tensor([BIG]), tensor([1 / BIG * 4]), "mul"), [[[4]]]


def long():
    operands = dict(left=tenths(1, 2), right=tenths(1, 2) * 3)
    for op in ARITHMETIC:
        yield dict(operands, left_index=zeros(LONG), right_index=zeros(LONG), op=op)


def calls(n):
    yield grown.rows(n), grown.rows(n) + 9, grown.columns(n), grown.columns(n)
    yield grown.rows(2 * n), grown.rows(n) + 9, None, grown.columns(n)
    yield grown.rows(n), grown.rows(n) + 9


def cases():
    forward = Case(
        "sampled_op",
        sampled_op,
        samples,
        lambda: sampled_rows(torch.float32, "div", 30_000, 5, 3000, 200),
        lambda: [
            *bad(),
            (dict(right=torch.ones(3, 2).double()), "right must be float32, but is float64"),
            (dict(left=torch.ones(4, 2).bool()), "left must be of a floating or .*, but is bool"),
        ],
        dtypes=FLOATS + INTEGERS[:-1],
        data="left",
        differentiable=("left", "right"),
        indices=("left_index", "right_index"),
        long=long,
        extreme=extreme,
        growing=lambda n: [sampled_rows(torch.float32, "mul", 2 * n, 3, n, n)],
        upstream={"pyg::sampled_op": "left right left_index right_index op"},
        calls={f"sampled_{op}": calls for op in ARITHMETIC},
    )
    yield forward
    yield replace(
        forward,
        op="_sampled_op",
        bad=bad,
        dtypes=FLOATS,
        widens=True,
        extreme=nothing,
        **unreachable(),
    )


def test_the_gradient_of_a_divisor_whose_square_does_not_fit():
    right = tensor([[2.0**100]], requires_grad=True)
    OPS.sampled_op(tensor([[2.0**120]]), right, None, None, "div").backward()
    assert right.grad.item() == -(2.0**-80)


def test_a_sampled_result_may_be_changed_in_place():
    left = tensor([[-1.0, 4]], requires_grad=True)
    OPS.sampled_op(left, tensor([[2.0, 2]]), ints(0, 0), ints(0, 0), "div").relu_().sum().backward()
    assert left.grad.tolist() == [[0, 1]]

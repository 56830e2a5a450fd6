"""segment_matmul and grouped_matmul: their Cases, and shapes that reach each kind of tile."""

from dataclasses import replace

import pytest
import torch

from contract.case import (
    FLOATS,
    Case,
    ints,
    nothing,
    pointers,
    random_pointers,
    unreachable,
    values,
)
from contract.hard_groups import LONG, tenths
from support import growing_inputs as grown

OPS = torch.ops.opwheel


def runs_of(ptr):
    return [slice(first, last) for first, last in zip(ptr.tolist(), ptr.tolist()[1:])]


def segment_matmul(input, ptr, other):
    out = input.new_zeros(len(input), other.size(2))
    for run, matrix in zip(runs_of(ptr), other):
        out[run] = input[run] @ matrix
    return out


def segment_outer(input, ptr, other):
    out = input.new_zeros(len(ptr) - 1, input.size(1), other.size(1))
    for i, run in enumerate(runs_of(ptr)):
        out[i] = input[run].T @ other[run]
    return out


def grouped_matmul(input, other, transposes_input=False, transposes_other=False):
    return [
        (x.T if transposes_input else x) @ (y.T if transposes_other else y)
        for x, y in zip(input, other)
    ]


def factor(dtype, *shape):
    """Small enough that a product of two is about 1."""
    return values(dtype, *shape) / 2


def segment_shapes():
    """Rows, pointers, depth and width."""
    yield 5, ints(0, 2, 2, 5), 2, 3
    yield 9, ints(2, 3, 7), 4, 2
    for depth, width in (1, 1), (1, 7), (13, 1), (19, 33):
        yield 40, random_pointers(40, 6), depth, width
    yield from ((0, ints(0, 0), 3, 2), (4, ints(1), 3, 2), (4, ints(0, 4), 0, 2))
    yield 4, ints(0, 4), 3, 0


def segment_samples(dtype):
    for rows, ptr, depth, width in segment_shapes():
        other = factor(dtype, len(ptr) - 1, depth, width)
        yield dict(input=factor(dtype, rows, depth), ptr=ptr, other=other)


def outer_samples(dtype):
    for rows, ptr, depth, width in segment_shapes():
        yield dict(input=factor(dtype, rows, depth), ptr=ptr, other=factor(dtype, rows, width))


def large_segments(*other):
    ptr = pointers([3, 0, 1, 700, 50, 9000, 246])
    return dict(input=torch.randn(10_000, 70), ptr=ptr, other=torch.randn(other))


def bad_segments():
    yield (
        dict(ptr=ints(0, 2, 2, 6)),
        "ptr holds 6 at position 3, but the count of input's rows is 5",
    )
    yield dict(ptr=ints(0, 3, 2, 5)), "ptr must be sorted, but falls from 3 to 2 at position 2"
    yield dict(ptr=ints(-1, 2, 2, 5)), "ptr must not be negative, but holds -1 at position 0"
    yield dict(ptr=ints()), "ptr must not be empty"
    yield dict(ptr=ints(0, 2, 2, 5)[None]), r"ptr must be 1-dimensional, but has shape \[1, 4\]"
    yield dict(input=torch.ones(5)), r"input must be 2-dimensional, but has shape \[5\]"
    yield dict(input=torch.ones(5, 2).long()), "input must be float16.*, but is int64"
    yield dict(input=torch.ones(5, 2).double()), "other must be float64, but is float32"


def long_segments():
    yield dict(input=tenths(25 * LONG, 2), ptr=ints(0, 25 * LONG), other=tenths(1, 2, 3))
    yield dict(input=tenths(3, LONG), ptr=ints(0, 1, 3), other=tenths(2, LONG, 2))
    yield dict(input=tenths(512, 4096), ptr=ints(0, 512), other=tenths(1, 4096, 512))
    yield dict(input=tenths(1024, 2000), ptr=ints(0, 1024), other=tenths(1, 2000, 1024))


def growing_segments(n):
    return [dict(input=grown.rows(2 * n), ptr=grown.pointers(n), other=torch.randn(n, 3, 4))]


def segment_calls(n):
    arguments = tuple(growing_segments(n)[0].values())
    return arguments, (*arguments, torch.randn(n, 4))


def groups(dtype, *shapes):
    """Each shape is rows, depth and width."""
    return dict(
        input=[factor(dtype, rows, depth) for rows, depth, _ in shapes],
        other=[factor(dtype, depth, width) for _, depth, width in shapes],
    )


def group_samples(dtype):
    yield groups(dtype, (3, 2, 4), (2, 3, 2))
    yield groups(dtype, (9, 4, 3), (4, 5, 6))
    yield groups(dtype, (1, 1, 1))
    yield groups(dtype, (5, 19, 1), (1, 7, 33), (20, 1, 3))
    yield groups(dtype, (2, 0, 3), (0, 2, 3), (2, 3, 0), (2, 2, 2))


def transposed(sample, transposes_input, transposes_other):
    return dict(
        input=[x.T.contiguous() if transposes_input else x for x in sample["input"]],
        other=[x.T.contiguous() if transposes_other else x for x in sample["other"]],
        transposes_input=transposes_input,
        transposes_other=transposes_other,
    )


def transposed_samples(dtype):
    for i, sample in enumerate(group_samples(dtype)):
        yield transposed(sample, bool(i & 1), bool(i & 2))


def large_groups():
    return groups(torch.float32, (900, 70, 130), (3, 5, 2), (40, 3000, 50), (1, 300, 300))


def bad_groups():
    x, y = torch.ones(3, 2), torch.ones(2, 4)
    yield dict(other=[y]), "other must have as many tensors as input, which has 2, but has 1"
    yield dict(other=[y, y]), r"other\[1\] must have shape \[3, 4\], but has shape \[2, 4\]"
    yield dict(input=[x[None], x.T.contiguous()]), r"input\[0\] must be 2-dimensional"
    yield dict(input=[x.long(), x]), r"input\[0\] must be float16.*, but is int64"
    yield dict(input=[x.double(), x]), r"other\[0\] must be float64, but is float32"


def growing_groups(n):
    return [groups(torch.float32, (n, 3, 4), (2 * n, 5, 2))]


def group_calls(n):
    """In eighths, so that torch.matmul in a trace gives the op's bits, whatever device that has."""
    inputs, others = ([(8 * x).round() / 8 for x in side] for side in growing_groups(n)[0].values())
    yield inputs, others
    yield inputs, others, [torch.randn(4), torch.randn(2)]
    yield [each.expand(2, -1, -1).contiguous() for each in inputs], others


def cases():
    both = dict(dtypes=FLOATS, data="input", differentiable=("input", "other"), extreme=nothing)
    segments = Case(
        "segment_matmul",
        segment_matmul,
        segment_samples,
        lambda: large_segments(7, 70, 45),
        lambda: [
            *bad_segments(),
            (dict(ptr=ints(0, 5)), r"other must have shape \[1, 2, 3\], but has shape \[3, 2, 3\]"),
            (dict(other=torch.ones(3, 4, 3)), r"other must have shape \[3, 2, 3\]"),
            (dict(other=torch.ones(2, 3)), "other must be 3-dimensional"),
        ],
        indices=("ptr",),
        long=long_segments,
        growing=growing_segments,
        upstream={"pyg::segment_matmul": "input ptr other"},
        calls=dict(segment_matmul=segment_calls),
        **both,
    )
    yield segments
    yield replace(
        segments,
        op="_segment_outer",
        reference=segment_outer,
        samples=outer_samples,
        large=lambda: large_segments(10_000, 45),
        bad=lambda: [
            *bad_segments(),
            (dict(other=torch.ones(4, 3)), r"other must have shape \[5, 3\], but has shape \[4, 3"),
        ],
        long=lambda: [dict(input=tenths(LONG, 40), ptr=ints(0, 9, LONG), other=tenths(LONG, 1))],
        **unreachable(),
    )
    grouped = Case(
        "grouped_matmul",
        grouped_matmul,
        group_samples,
        large_groups,
        bad_groups,
        long=lambda: [
            dict(input=[tenths(LONG, 2), tenths(2, LONG)], other=[tenths(2, 3), tenths(LONG, 1)])
        ],
        growing=growing_groups,
        upstream={"pyg::grouped_matmul": "input other"},
        calls=dict(grouped_matmul=group_calls),
        **both,
    )
    yield grouped
    yield replace(
        grouped,
        op="_grouped_matmul",
        samples=transposed_samples,
        large=lambda: transposed(large_groups(), True, True),
        long=nothing,
        **unreachable(),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shape",
    [(700, 30, 90), (20, 40, 2100), (7, 70_000, 5), (150, 1300, 130), (3, 600, 2), (1, 2048, 1)],
    ids=["rows", "columns", "slabs", "all three", "blocks", "whole blocks"],
)
def test_a_product_that_is_cut_into_tiles(shape, dtype):
    """Whole numbers, whose sums are exact in any order."""
    rows, depth, width = shape
    x, y = (torch.randint(-3, 4, each).to(dtype) for each in ((rows, depth), (depth, width)))
    for flags in (False, False), (False, True), (True, False), (True, True):
        (product,) = OPS._grouped_matmul(**transposed(dict(input=[x], other=[y]), *flags))
        assert torch.equal(product, x @ y)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_threads_do_not_change_a_small_product(dtype, set_threads):
    for shape in (19, 9, 33), (5, 19, 64), (33, 64, 19), (1, 131, 70):
        sample, results = groups(dtype, shape), []
        for threads in 1, 2, 3:
            set_threads(threads)
            results.append(OPS.grouped_matmul(**sample)[0])
        assert all(torch.equal(each, results[0]) for each in results)


def test_grouped_matmul_of_no_groups_and_of_several_dtypes():
    assert OPS.grouped_matmul([], []) == []
    factors = [torch.ones(2, 2, dtype=dtype) for dtype in FLOATS]
    torch.testing.assert_close(OPS.grouped_matmul(factors, factors), [2 * x for x in factors])


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
def test_products_on_threads_in_each_grad_mode(mode, set_threads):
    set_threads(2)
    weight = torch.ones(8, 64, 64, requires_grad=True)
    with mode():
        out = OPS.segment_matmul(torch.ones(8000, 64), pointers([1000] * 8), weight)
    assert (out == 64).all()

"""Message passing along edges: the Cases, and corner cases with the right values written out."""

import math
from dataclasses import replace

import pytest
import torch
from torch import tensor

from contract.case import FLOATS, WIDTHS, Case, backward_case, ints, nothing, random_index, values
from contract.hard_groups import BIG, LONG, extreme_rows, tenths, zeros
from support import growing_inputs as grown

OPS = torch.ops.opwheel
INF, NAN = math.inf, math.nan
# Of a node: with no heads, and with counts that fill a tile of vectors, or leave a part of one.
ROWS = [(2, 3), (3,), (2, 1, 2), *((i % 5 + 1, width) for i, width in enumerate(WIDTHS))]


def messages_of(src, source, weight):
    return src[source] if weight is None else src[source] * weight.unsqueeze(-1)


def edge_sum(src, source, target, weight, dim_size):
    start = src.new_zeros(dim_size, *src.shape[1:])
    return start.index_add(0, target, messages_of(src, source, weight))


def edge_extreme(src, source, target, weight, dim_size, largest):
    """At an extreme of 0, one more zero takes a share of the gradient."""
    messages, zero = messages_of(src, source, weight), src.new_zeros(1, *src.shape[1:])
    rows = [zero[:0]]
    for node in range(dim_size):
        own = messages[target == node] * (1 if largest else -1)
        if len(own):
            own = torch.cat([own, zero.masked_fill(own.amax(0) != 0, -INF)])
        rows.append(own.amax(0, True) * (1 if largest else -1) if len(own) else zero)
    return torch.cat(rows)


def edge_dot(left, right, left_index, right_index):
    return (left[left_index] * right[right_index]).sum(-1)


def edge_leaky_dot(left, right, left_index, right_index, att, negative_slope=0.2):
    both = left[left_index] + right[right_index]
    return (att * torch.where(both > 0, both, both * negative_slope)).sum(-1)


def edge_softmax(src, index, dim_size=None):
    out = torch.zeros_like(src)
    for group in index.unique():
        (members,) = (index == group).nonzero().T
        out = out.index_add(0, members, src[members].softmax(0))
    return out + 0 * src


def messages(dtype, row, edges=9, sources=4, targets=5, weighted=True, in_order=False):
    target = random_index(targets, edges) if edges else ints()
    return dict(
        src=values(dtype, sources, *row),
        source=torch.randint(sources or 1, (edges,)),
        target=target.sort().values if in_order else target,
        weight=values(dtype, edges, *row[:-1]) if weighted else None,
        dim_size=targets,
    )


def message_samples(dtype):
    for i, row in enumerate(ROWS):
        yield messages(dtype, row, weighted=i % 4 != 2, in_order=i % 3 == 2)
    yield from (messages(dtype, (2, 3), 0), messages(dtype, (3,), 0, 0, 0))
    yield from (messages(dtype, (2, 0)), messages(dtype, (0, 2)))


def bad_messages():
    spoilt = torch.arange(9) // 8
    yield dict(source=spoilt * 4), "source holds 4 at position 8, but the count of src's rows is 4"
    yield dict(target=spoilt * 5), "target holds 5 at position 8, but dim_size is 5"
    yield dict(target=-spoilt), "target must not be negative, but holds -1"
    yield dict(target=ints(0)), r"target must have shape \[9\], but has shape \[1\]"
    yield dict(source=zeros(9, 1)), "source must be 1-dimensional"
    yield dict(weight=torch.ones(9)), r"weight must have shape \[9, 2\], but has shape \[9\]"
    yield dict(weight=torch.ones(9, 2).double()), "weight must be float32, but is float64"
    yield dict(src=torch.ones(4)), r"src must .*2.*, but has shape \[4\]"
    yield dict(dim_size=-1), "dim_size must .*, but is -1"


def long_messages():
    for row in (2,), (2, 3):
        edges = dict(source=zeros(LONG), target=zeros(LONG), dim_size=1)
        yield dict(edges, src=tenths(1, *row), weight=tenths(LONG, *row[:-1]))


def extreme_messages():
    for rows, (sums,) in extreme_rows("sum"):
        if rows.is_floating_point():
            count = len(rows)
            edges = dict(source=torch.arange(count), target=zeros(count), dim_size=1)
            yield dict(edges, src=rows, weight=None), [sums]
            heads = dict(src=torch.stack([rows, rows], 1), weight=rows.new_ones(count, 2))
            yield dict(edges, **heads), [[sums * 2]]


def pairs(dtype, row, edges=9, lefts=4, rights=5, in_order=False):
    left_index = torch.randint(lefts or 1, (edges,))
    return dict(
        left=values(dtype, lefts, *row),
        right=values(dtype, rights, *row),
        left_index=left_index.sort().values if in_order else left_index,
        right_index=random_index(rights, edges) if edges else ints(),
    )


def pair_samples(dtype):
    yield from (pairs(dtype, row, in_order=i % 3 == 2) for i, row in enumerate(ROWS))
    yield from (pairs(dtype, (2, 3), 0), pairs(dtype, (3,), 0, 0, 0))
    yield from (pairs(dtype, (2, 0)), pairs(dtype, (0, 2)))


def bad_pairs():
    spoilt = torch.arange(9) // 8
    yield dict(left_index=spoilt * 4), "left_index holds 4 .*, but the count of left's rows is 4"
    yield dict(right_index=spoilt * 5), "right_index holds 5 .*, but the count of right's rows is 5"
    yield dict(right_index=ints(0)), r"right_index must have shape \[9\], but has shape \[1\]"
    yield dict(right=torch.ones(5, 6)), r"right must have shape \[5, 2, 3\], but has shape \[5, 6\]"
    yield dict(right=torch.ones(5, 2, 3).double()), "right must be float32, but is float64"
    yield dict(left=torch.ones(4)), r"left must .*2.*, but has shape \[4\]"


def long_pairs():
    for edges, channels in (LONG, 3), (1, LONG):
        rows = tenths(1, 2, channels)
        yield dict(left=rows, right=rows * 3, left_index=zeros(edges), right_index=zeros(edges))


def extreme_pairs():
    for width in 3, 48:
        left = tensor([BIG, BIG, -BIG]).repeat_interleave(width // 3)[None] / (width // 3)
        sample = dict(
            left=left, right=torch.ones(1, width), left_index=ints(0), right_index=ints(0)
        )
        yield sample, [[BIG]]


def with_att(sample, **more):
    return dict(sample, att=values(sample["left"].dtype, *sample["left"].shape[1:]), **more)


def scores(dtype, members, *row, groups=4, **more):
    index = random_index(groups, members) if members else ints()
    return dict(src=values(dtype, members, *row), index=index, **more)


def softmax_samples(dtype):
    yield from (scores(dtype, 7, 2), scores(dtype, 7), scores(dtype, 6, 2, 3))
    yield from (scores(dtype, 9, width) for width in WIDTHS)
    yield from (scores(dtype, 0, 2), scores(dtype, 3, 0))


def extreme_scores():
    src = tensor([INF, 1, -INF, 0, NAN, 1, -INF, BIG, -BIG, BIG, 5, INF])
    index = ints(0, 0, 1, 1, 2, 2, 3, 4, 4, 4, 5, 6)
    yield dict(src=src, index=index), [[NAN, NAN, 0, 1, NAN, NAN, NAN, 0.5, 0, 0.5, 1, NAN]]


def cases():
    large = dict(row=(4, 5), edges=70_000)
    sums = Case(
        "edge_sum",
        edge_sum,
        message_samples,
        lambda: messages(torch.float32, **large, sources=3000, targets=400),
        bad_messages,
        dtypes=FLOATS,
        differentiable=("src", "weight"),
        indices=("source", "target"),
        long=long_messages,
        extreme=extreme_messages,
        growing=lambda n: [messages(torch.float32, (2, 3), 2 * n, n, n + 1)],
    )
    extremes = replace(
        sums,
        op="_edge_extreme",
        reference=edge_extreme,
        samples=lambda dtype: [
            dict(each, largest=i % 2 == 0) for i, each in enumerate(message_samples(dtype))
        ],
        large=lambda: dict(sums.large(), largest=True),
        any_order=False,
        long=lambda: [dict(each, largest=True) for each in long_messages()],
        extreme=nothing,
        growing=None,
    )
    backward = backward_case(extremes, "_edge_extreme_backward", ("src", "weight"))
    yield from (sums, extremes)
    yield replace(backward, reference=lambda **x: (*backward.reference(**x), torch.zeros(0))[:2])

    dots = Case(
        "edge_dot",
        edge_dot,
        pair_samples,
        lambda: pairs(torch.float32, **large, lefts=3000, rights=400),
        bad_pairs,
        dtypes=FLOATS,
        data="left",
        differentiable=("left", "right"),
        indices=("left_index", "right_index"),
        long=long_pairs,
        extreme=extreme_pairs,
        growing=lambda n: [pairs(torch.float32, (2, 3), 2 * n, n, n + 1)],
    )
    leaky = replace(
        dots,
        op="edge_leaky_dot",
        reference=edge_leaky_dot,
        samples=lambda dtype: [
            with_att(each, negative_slope=(0.2, 0.0, -1.5)[i % 3])
            for i, each in enumerate(pair_samples(dtype))
        ],
        large=lambda: with_att(dots.large()),
        bad=lambda: [
            *bad_pairs(),
            (dict(att=torch.ones(1, 2, 3)), r"att must have shape \[2, 3\], but .* \[1, 2, 3\]"),
        ],
        differentiable=("left", "right", "att"),
        any_order=False,
        long=lambda: [dict(each, att=each["left"][0]) for each in long_pairs()],
        extreme=lambda: [
            (dict(sample, att=sample["left"][0], left=sample["left"] * 0), results)
            for sample, results in extreme_pairs()
        ],
        growing=lambda n: list(map(with_att, dots.growing(n))),
    )
    yield from (dots, leaky, backward_case(leaky, "_edge_leaky_dot_backward", leaky.differentiable))

    softmax = Case(
        "edge_softmax",
        edge_softmax,
        softmax_samples,
        lambda: scores(torch.float32, 70_000, 3, groups=900, dim_size=900),
        lambda: [
            (dict(index=-ints(0, 0, 1, 0, 0, 0, 0)), "index must not be negative, but holds -1"),
            (
                dict(index=zeros(7) + 3, dim_size=3),
                "index holds 3 at position 0, but dim_size is 3",
            ),
            (dict(index=zeros(6)), r"index must have shape \[7\], but has shape \[6\]"),
            (dict(src=torch.ones(7).long()), "src must be .* or float64, but is int64"),
        ],
        dtypes=FLOATS,
        differentiable=("src",),
        indices=("index",),
        labels=("index",),
        long=nothing,
        extreme=extreme_scores,
        growing=lambda n: [dict(src=grown.rows(2 * n), index=grown.columns(n), dim_size=n)],
    )
    yield from (softmax, backward_case(softmax, "_edge_softmax_backward", ("src",)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("width", [1, 19])
def test_ties_nan_and_infinity_as_in_torchs_scatter_reduce(sign, width, isa):
    members = [2, 2, 1, 0, 0, -1, NAN, 5, -INF, -INF]
    src = (sign * tensor(members))[:, None].repeat(1, width).requires_grad_()
    target = ints(0, 0, 0, 1, 1, 1, 2, 2, 4, 4)
    out = OPS._edge_extreme(src, torch.arange(10), target, None, 5, sign == 1)
    out.backward(torch.full_like(out, 6))
    expected = sign * tensor([2, 0, NAN, 0, -INF]), tensor([3, 3, 0, 2, 2, 0, NAN, NAN, 3, 3])
    for ours, column in zip((out, src.grad), expected):
        torch.testing.assert_close(ours, column[:, None].expand_as(ours), equal_nan=True)


@pytest.mark.beyond_emulation
def test_the_shares_of_a_long_group_add_up(isa):
    src = torch.rand(LONG * 25, 2, requires_grad=True)
    grad = torch.rand_like(src) + torch.arange(len(src))[:, None] % 2 * 9
    shares = OPS.edge_softmax(src, zeros(len(src)))
    exact = src.double().softmax(0)
    for ours, theirs in (
        (shares, exact),
        [torch.autograd.grad(x, src, grad.to(x))[0] for x in (shares, exact)],
    ):
        torch.testing.assert_close(ours.double(), theirs.double(), rtol=1e-5, atol=0)


def test_a_subnormal_share_is_not_0(isa):
    src = tensor([0.0, -95, -200])[:, None].repeat(1, 19)
    for shares in OPS.edge_softmax(src, zeros(3)), OPS.softmax_csr(src, ints(0, 3)):
        torch.testing.assert_close(
            shares.double().log(), src.double().masked_fill(src < -99, -INF), atol=1e-3, rtol=0
        )


def test_features_of_a_node_without_edges_reach_no_gradient():
    left, att = tensor([[1.0], [INF]], requires_grad=True), tensor([2.0], requires_grad=True)
    OPS.edge_leaky_dot(left, tensor([[-3.0]]), ints(0), ints(0), att, 0.5).backward()
    assert (left.grad.tolist(), att.grad.tolist()) == ([[1], [0]], [-1])


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("width", [19, 39, 70])
def test_threads_that_share_the_columns_of_a_softmax_change_nothing(width, isa, set_threads):
    sample, results = scores(torch.float32, 9001, width, groups=3000), []
    grad = torch.randn_like(sample["src"])
    for threads in 1, 2, 7:
        set_threads(threads)
        results.append([OPS.edge_softmax(**sample), OPS._edge_softmax_backward(grad, **sample)])
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)

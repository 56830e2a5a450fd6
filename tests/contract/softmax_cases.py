"""softmax_csr: its Case, and its corner cases with the right values written out."""

import math

import pytest
import torch
from torch import tensor

from contract.case import (
    FLOATS,
    WIDTHS,
    Case,
    backward_case,
    ints,
    nothing,
    random_pointers,
    values,
)
from contract.hard_groups import BIG, LONG, tenths
from support import growing_inputs as grown

OPS, NAN, INF = torch.ops.opwheel, math.nan, math.inf


def softmax_csr(src, ptr, dim):
    out = torch.zeros_like(src)
    for first, last in zip(ptr.tolist(), ptr.tolist()[1:]):
        out.narrow(dim, first, last - first).copy_(
            src.narrow(dim, first, last - first).softmax(dim)
        )
    return out


def gradient_from_result(out_grad, src, ptr, dim):
    out = torch.zeros_like(src)
    for first, last in zip(ptr.tolist(), ptr.tolist()[1:]):
        shares, grad, own = (each.narrow(dim, first, last - first) for each in (src, out_grad, out))
        own.copy_(shares * (grad - (shares * grad).sum(dim, keepdim=True)))
    return out


def with_result(sample):
    src = sample["src"]
    result = softmax_csr(**dict(sample, src=src.double())).to(src.dtype)
    return dict(sample, src=result, out_grad=values(src.dtype, *src.shape))


def samples(dtype):
    yield dict(src=values(dtype, 5, 2), ptr=ints(0, 2, 2, 5), dim=0)
    for width in WIDTHS:
        yield dict(src=values(dtype, 40, width) * 4, ptr=random_pointers(40, 9), dim=0)
    yield dict(src=values(dtype, 2, 9, 3), ptr=ints(0, 1, 9), dim=-2)
    yield dict(src=values(dtype, 3, 9) * 100, ptr=ints(0, 4, 9), dim=1)
    yield dict(src=values(dtype, 0, 3), ptr=ints(0, 0), dim=0)
    yield dict(src=values(dtype, 4, 3), ptr=ints(2), dim=0)


def long_group():
    return dict(src=tenths(LONG, 2).index_fill(0, ints(0), 2.0), ptr=ints(0, LONG), dim=0)


def odd_tenths(rows, width):
    return tenths(rows, width) * (torch.arange(rows)[:, None] % 2)


def extreme():
    src = torch.tensor([BIG, -BIG, BIG, float("nan"), -float("inf")])
    yield dict(src=src, ptr=ints(0, 3, 4, 5), dim=0), [[0.5, 0, 0.5, float("nan"), 1]]


def extreme_backward():
    out_grad = torch.tensor([BIG, BIG, BIG, 0])
    sample = dict(out_grad=out_grad, src=torch.zeros(4), ptr=ints(0, 4), dim=0)
    yield sample, [[BIG / 16] * 3 + [-3 * BIG / 16]]


def cases():
    forward = Case(
        "softmax_csr",
        softmax_csr,
        samples,
        lambda: dict(src=torch.randn(2, 30_000, 5), ptr=random_pointers(30_000, 3000), dim=1),
        lambda: [
            (dict(ptr=ints(0, 6)), "ptr holds 6 at position 1, but the size of src is 5"),
            (dict(ptr=ints(0, 3, 2)), "ptr must be sorted, but falls from 3 to 2 at position 2"),
            (dict(ptr=ints()), "ptr must not be empty"),
            (dict(dim=2), r"dim is 2, but src has shape \[5, 2\]"),
            (dict(src=torch.zeros(5, 2).long()), "src must be float16.*, but is int64"),
        ],
        dtypes=FLOATS,
        differentiable=("src",),
        indices=("ptr",),
        # Its gradient for an even `grad` is 0, so the backward op has a long sample of its own.
        long=nothing,
        extreme=extreme,
        growing=lambda n: [dict(src=grown.rows(2 * n), ptr=grown.pointers(n), dim=0)],
        upstream={"pyg::softmax_csr": "src ptr dim"},
    )
    yield forward
    yield backward_case(
        forward,
        "_softmax_csr_backward",
        ("src",),
        long=lambda: [dict(long_group(), out_grad=odd_tenths(LONG, 2))],
        extreme=extreme_backward,
    )
    yield backward_case(
        forward,
        "_softmax_csr_backward_from_result",
        ("src",),
        reference=gradient_from_result,
        samples=lambda dtype: map(with_result, samples(dtype)),
        long=lambda: [
            dict(long_group(), src=tenths(LONG, 2) * 10 / LONG, out_grad=odd_tenths(LONG, 2))
        ],
        growing=lambda n: list(map(with_result, forward.growing(n))),
        upstream={"pyg::softmax_csr_backward": "src out_grad ptr dim"},
    )


def test_softmax_of_masked_and_broken_groups(isa):
    src = tensor([-INF, 3, 3, -INF, -INF, NAN, 1, 3e38, -3e38, 9]).repeat(20, 1).T
    expected = tensor([0, 0.5, 0.5, NAN, NAN, NAN, NAN, 1, 0, 0]).repeat(20, 1).T
    actual = OPS.softmax_csr(src, tensor([0, 3, 5, 7, 9]))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_softmax_keeps_its_precision_far_from_the_maximum(isa):
    src = torch.stack([torch.zeros(100_000), torch.linspace(-86, 0, 100_000)])
    actual = OPS.softmax_csr(src, tensor([0, 2])).double()
    torch.testing.assert_close(actual, src.double().softmax(0), rtol=4e-7, atol=0)


def test_softmax_of_a_member_alone_is_one_unless_it_is_nan():
    shares = OPS.softmax_csr(tensor([-INF, INF, NAN]), torch.arange(4))
    torch.testing.assert_close(shares, tensor([1, 1, NAN]), rtol=0, atol=0, equal_nan=True)


def test_softmax_of_a_huge_group_adds_up_to_one():
    shares = OPS.softmax_csr(torch.rand(20_000_000) / 100, tensor([0, 20_000_000]))
    assert shares.double().sum().item() == pytest.approx(1, abs=1e-6)


def test_the_default_dim_of_the_upstream_name():
    assert torch.ops.pyg.softmax_csr(tensor([[1.0, 2, 4]]), ints(0, 1)).tolist() == [[1, 1, 1]]


def test_the_upstream_backward_op_gives_the_gradient_and_leaves_out_alone():
    src, grad, ptr = torch.randn(6, 3, requires_grad=True), torch.randn(6, 3), ints(0, 2, 6)
    out = OPS.softmax_csr(src, ptr)
    actual = torch.ops.pyg.softmax_csr_backward(out.detach(), grad, ptr)
    torch.testing.assert_close(actual, torch.autograd.grad(out, src, grad)[0])
    assert torch.equal(out, OPS.softmax_csr(src, ptr))


def test_the_upstream_backward_op_has_gradients_of_its_own():
    out, grad = (each.requires_grad_() for each in torch.rand(2, 2, 6, dtype=torch.float64))
    arguments = out, grad, ints(1, 3, 3, 5), -1
    assert torch.autograd.gradcheck(torch.ops.pyg.softmax_csr_backward, arguments)
    assert torch.autograd.gradgradcheck(torch.ops.pyg.softmax_csr_backward, arguments)


@pytest.mark.large
def test_softmax_past_2_to_the_31_elements():
    src = torch.zeros(2**21 + 1, 2**10)
    src[-1, -1] = 3
    result = OPS.softmax_csr(src, torch.arange(0, len(src) + 1, 3))
    assert result[-3:, -1].tolist() == pytest.approx(tensor([0.0, 0, 3]).softmax(0).tolist())

import torch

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


def softmax_csr(src, ptr, dim):
    out = torch.zeros_like(src)
    for first, last in zip(ptr.tolist(), ptr.tolist()[1:]):
        out.narrow(dim, first, last - first).copy_(
            src.narrow(dim, first, last - first).softmax(dim)
        )
    return out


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
        twice_differentiable=False,
        indices=("ptr",),
        # Its gradient for an even `grad` is 0, so the backward op has a long sample of its own.
        long=nothing,
        extreme=extreme,
    )
    yield forward
    yield backward_case(
        forward,
        "_softmax_csr_backward",
        ("src",),
        long=lambda: [
            dict(long_group(), out_grad=tenths(LONG, 2) * (torch.arange(LONG)[:, None] % 2))
        ],
        extreme=extreme_backward,
    )

"""The ops whose results are shaped like the members, and those behind `out=`."""

from functools import partial

import torch

from contract import scatter_cases as scatter
from contract import scatter_references as reference
from contract.case import FLOATS, Case, dtypes_of, ints, nothing, random_index, values
from contract.hard_groups import LONG, extreme_rows, tenths, zeros

REDUCTIONS = [
    ("sum", "trunc"),
    ("mean", "trunc"),
    ("mean", "floor"),
    ("mul", "trunc"),
    ("min", "trunc"),
    ("max", "trunc"),
]


def to_members(reduce, src, index, dim, dim_size=None, initial=None, rounding="trunc"):
    results = reference.scatter(reduce, src, index, dim, initial, None, rounding)
    per_group = results[0] if isinstance(results, tuple) else results
    return per_group.gather(dim, reference.broadcast(index, src.shape, dim % src.dim()))


def updates(src, index, dim, initial, reduce, sorted, overwrites=False):
    how, rounding = REDUCTIONS[reduce]
    places = reference.broadcast(index, src.shape, dim % src.dim())
    return to_members(how, src, index, dim, None, None if overwrites else initial, rounding), places


def member_samples(dtype):
    for number, each in enumerate(scatter.scatter_samples(dtype)):
        index = each["index"] * (20 if number % 2 else 1)
        yield dict(src=each["src"], index=index, dim=each.get("dim", -1), dim_size=None)
    yield dict(src=values(dtype, 3, 2), index=ints(7, 0, 7), dim=0, dim_size=2**59)


def update_samples(dtype):
    for number, each in enumerate(scatter.scatter_samples(dtype)):
        src, dim = each["src"], each.get("dim", -1)
        initial = scatter.per_group(each, dim % src.dim(), 6 if number else 3, dtype)
        sample = dict(src=src, index=each["index"], dim=dim, initial=initial)
        yield dict(sample, reduce=number % 6, sorted=False, overwrites=number % 5 == 1)


def large_members():
    return dict(scatter.large_scatter(), index=random_index(3000, 70_000, 5) * 99, dim_size=None)


def extreme_members(reduce):
    for src, (results, *_) in extreme_rows(reduce):
        if src.is_floating_point():
            yield dict(src=src, index=zeros(len(src)), dim=0, dim_size=None), [results * len(src)]


def extreme_updates():
    for src, (results,) in extreme_rows("mean"):
        sample = dict(src=src, index=zeros(len(src)), dim=0, initial=torch.zeros_like(src[:1]))
        yield dict(sample, reduce=1, sorted=True), [results * len(src), zeros(*src.shape).tolist()]


def out_samples(dtype):
    for shape in (3, 2), (5,), (2, 3, 4), (0, 3):
        yield dict(src=values(dtype, *shape), out=values(dtype, *shape))


def cases():
    long = dict(src=tenths(LONG, 2), index=torch.arange(LONG) % 2, dim=0)
    for reduce in "sum", "max":
        yield Case(
            f"_{reduce}_of_group",
            partial(to_members, reduce),
            member_samples,
            large_members,
            lambda: [
                *scatter.bad_dim(),
                (dict(dim_size=2), "index holds 2 at position 0, but dim_size is 2"),
                (dict(index=ints(0, -1, 0, 0)), "index must not be negative"),
            ],
            dtypes=FLOATS,
            differentiable=("src",) if reduce == "sum" else (),
            indices=("index",),
            long=(lambda: [dict(long, dim_size=None)]) if reduce == "sum" else nothing,
            extreme=partial(extreme_members, reduce),
            labels=("index",),
        )
    yield Case(
        "_updates",
        updates,
        update_samples,
        lambda: dict(scatter.large_scatter(), initial=torch.randn(3000, 5), reduce=0, sorted=False),
        lambda: [
            *scatter.bad_index(),
            *scatter.bad_initial(),
            *scatter.bad_dim(),
            (dict(reduce=6), "reduce must be at most 5, but is 6"),
            (dict(sorted=True), "index must be sorted"),
        ],
        indices=("index",),
        long=lambda: [dict(long, initial=tenths(2, 2), reduce=0, sorted=False)],
        extreme=extreme_updates,
    )
    yield Case(
        "_checked_for_out",
        lambda src, out: src,
        out_samples,
        lambda: dict(src=torch.randn(300, 300), out=torch.zeros(300, 300)),
        lambda: [
            (dict(out=torch.zeros(2, 3)), r"out must have shape \[3, 2\]"),
            (dict(out=torch.zeros(2).expand(3, 2)), "out is expanded"),
            (dict(out=torch.zeros(4).unfold(0, 2, 1)), "its elements may overlap"),
        ],
        dtypes=dtypes_of("sum"),
        differentiable=("src",),
        long=nothing,
        extreme=nothing,
    )

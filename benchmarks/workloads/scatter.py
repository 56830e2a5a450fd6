"""Reductions over groups."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Callable

import pyg_lib
import torch
import torch_scatter
from torch import Tensor

from opwheel import ops

from .workload import Call, Workload, with_backward


def scatter() -> Iterator[Workload]:
    groups = 100_000
    src, index = torch.randn(1_000_000, 64), torch.randint(groups, (1_000_000,))

    def scatter_reduce(values: Tensor, reduce: str) -> Tensor:
        out = values.new_full((groups, *values.shape[1:]), float(reduce == "prod"))
        expanded = index.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        return out.scatter_reduce_(0, expanded, values, reduce, include_self=False)

    def workload(name: str, values: Tensor, shape: str, nearest: dict[str, Call]) -> Workload:
        arguments = values, index, 0, None, groups
        upstream = {"torch_scatter": partial(getattr(torch_scatter, name), *arguments)}
        ours = partial(getattr(ops, name), *arguments)
        return Workload(f"{name}, {shape} into 100,000", ours, upstream | nearest)

    for values, shape in (src, "1 M x 64"), (src[:, 0].contiguous(), "1 M"):
        zeros = partial(torch.zeros, groups, *values.shape[1:])
        index_add = partial(
            lambda zeros, values: zeros().index_add_(0, index, values), zeros, values
        )
        yield workload("scatter_sum", values, shape, {"index_add_": index_add})
        # torch's own max gives no positions, so it is a peer for the values only.
        yield workload("scatter_max", values, f"with its argmax, {shape}", {})
    yield workload("scatter_min", src, "with its argmin, 1 M x 64", {})
    for name, reduce in ("scatter_mean", "mean"), ("scatter_mul", "prod"):
        yield workload(
            name, src, "1 M x 64", {"scatter_reduce_": partial(scatter_reduce, src, reduce)}
        )
    yield Workload(
        "scatter max, values only, same",
        partial(ops.scatter, src, index, 0, None, groups, "max"),
        {"scatter_reduce_": partial(scatter_reduce, src, "amax")},
    )
    heads = src[:, :8].contiguous()
    for name in "scatter_softmax", "scatter_log_softmax", "scatter_logsumexp", "scatter_std":
        yield Workload(
            f"{name}, 1 M x 8 in 100,000 groups",
            partial(getattr(ops, name), heads, index, 0),
            {"torch_scatter": partial(getattr(torch_scatter, name), heads, index, 0)},
        )


def segment() -> Iterator[Workload]:
    groups = 100_000
    src = torch.randn(1_000_000, 64)
    # No segment is empty, since torch.segment_reduce fills those differently.
    index = torch.cat([torch.arange(groups), torch.randint(groups, (900_000,))]).sort().values
    indptr, pooled = ops.ind2ptr(index, groups), torch.randn(groups, 64)

    for layout, grouping in ("csr", indptr), ("coo", index):
        for reduce in "sum", "mean", "min", "max":
            name = f"segment_{layout}"
            yield Workload(
                f"{name} {reduce}, 1 M x 64 into 100,000",
                partial(getattr(ops, name), src, grouping, reduce=reduce),
                {
                    "torch_scatter": partial(
                        getattr(torch_scatter, name), src, grouping, reduce=reduce
                    ),
                    "segment_reduce": partial(torch.segment_reduce, src, reduce, offsets=indptr),
                },
            )
        name = f"gather_{layout}"
        yield Workload(
            f"{name}, 100,000 x 64 to 1 M",
            partial(getattr(ops, name), pooled, grouping),
            {
                "torch_scatter": partial(getattr(torch_scatter, name), pooled, grouping),
                "index_select": partial(pooled.index_select, 0, index),
            },
        )


def softmax() -> Iterator[Workload]:
    index = torch.randint(100_000, (1_000_000,)).sort().values
    ptr = ops.ind2ptr(index, 100_000)
    peers: dict[str, Callable[..., Tensor]] = {
        "pyg-lib": partial(pyg_lib.ops.softmax_csr, ptr=ptr),
        "torch_scatter": partial(torch_scatter.scatter_softmax, index=index, dim=0),
    }
    name = "softmax_csr, 1 M x 8 in 100,000 groups"
    yield from with_backward(
        name, partial(ops.softmax_csr, ptr=ptr), peers, torch.randn(len(index), 8)
    )

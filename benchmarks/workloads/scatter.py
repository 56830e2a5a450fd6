"""Reductions over groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Callable

import pyg_lib
import torch
import torch_scatter
from torch import Tensor

from opwheel import ops

from .workload import Backward, Workload, beside, with_backward

GROUPS = 100_000


def _by_torch(src: Tensor, index: Tensor, groups: int, reduce: str) -> Tensor:
    out = src.new_full((groups, *src.shape[1:]), float(reduce == "mul"))
    if reduce == "sum":
        return out.index_add_(0, index, src)
    expanded = index.view(-1, *[1] * (src.dim() - 1)).expand_as(src)
    name = {"mul": "prod", "max": "amax"}.get(reduce, reduce)
    return out.scatter_reduce_(0, expanded, src, name, include_self=False)


def scattering(name: str, reduce: str, src: Tensor, index: Tensor, groups: int) -> Workload:
    workload = beside(torch_scatter, f"scatter_{reduce}", name, src, index, 0, None, groups)
    # torch's own min and max give no positions.
    if reduce not in ("min", "max"):
        peer = "index_add_" if reduce == "sum" else "scatter_reduce_"
        workload.peers = {**workload.peers, peer: partial(_by_torch, src, index, groups, reduce)}
    return workload


def segmenting(name: str, layout: str, reduce: str, src: Tensor, index: Tensor) -> Workload:
    indptr = ops.ind2ptr(index, int(index[-1]) + 1)
    groups = [indptr, None] if layout == "csr" else [index, None, None]
    workload = beside(torch_scatter, f"segment_{layout}", name, src, *groups, reduce)
    by_torch = partial(torch.segment_reduce, src, reduce, offsets=indptr)
    workload.peers = {**workload.peers, "segment_reduce": by_torch}
    # torch fills an empty segment differently.
    workload.essence = lambda result: result[indptr.diff() > 0]
    return workload


def gathering(name: str, layout: str, src: Tensor, index: Tensor) -> Workload:
    groups = ops.ind2ptr(index, len(src)) if layout == "csr" else index
    workload = beside(torch_scatter, f"gather_{layout}", name, src, groups)
    workload.peers = {**workload.peers, "index_select": partial(src.index_select, 0, index)}
    return workload


def scatter() -> Iterator[Workload]:
    src, index = torch.randn(1_000_000, 64), torch.randint(GROUPS, (1_000_000,))
    shape = "1 M x 64 into 100,000"
    for reduce, goal in ("sum", 2.5), ("mean", None), ("mul", None), ("min", None), ("max", 15):
        positions = f" with arg{reduce}" if reduce in ("min", "max") else ""
        workload = scattering(f"scatter_{reduce}{positions}, {shape}", reduce, src, index, GROUPS)
        yield replace(workload, goal=goal, is_memory_bound=True)
    yield Workload(
        "scatter max, values only, same",
        partial(ops.scatter, src, index, 0, None, GROUPS, "max"),
        {"scatter_reduce_": partial(_by_torch, src, index, GROUPS, "max")},
        is_memory_bound=True,
    )
    for reduce in "sum", "mean", "max":
        ours, theirs = (
            Backward(partial(each.scatter, index=index, dim=0, reduce=reduce), src)
            for each in (ops, torch_scatter)
        )
        name = f"scatter {reduce}, same: backward"
        yield Workload(name, ours, {"torch_scatter": theirs}, is_memory_bound=True)

    for reduce in "sum", "mean", "max":
        name = f"scatter_{reduce}, a vector of 1 M into 100,000"
        yield scattering(name, reduce, src[:, 0].contiguous(), index, GROUPS)
    heads = src[:, :8].contiguous()
    own_groups = heads, torch.randint(GROUPS, heads.shape), 0
    for name in "scatter_sum", "scatter_max":
        yield beside(torch_scatter, name, f"{name}, 1 M x 8, an index for each column", *own_groups)
    for name in "scatter_softmax", "scatter_log_softmax", "scatter_logsumexp", "scatter_std":
        yield beside(torch_scatter, name, f"{name}, 1 M x 8 in 100,000 groups", heads, index, 0)


def segment() -> Iterator[Workload]:
    src, index = torch.randn(1_000_000, 64), torch.randint(GROUPS, (1_000_000,)).sort().values
    goals = {("csr", "sum"): 1, ("csr", "max"): 3}
    for layout in "csr", "coo":
        for reduce in "sum", "mean", "min", "max":
            name = f"segment_{layout} {reduce}, 1 M x 64 into 100,000"
            workload = segmenting(name, layout, reduce, src, index)
            yield replace(workload, goal=goals.get((layout, reduce)), is_memory_bound=True)
        name = f"gather_{layout}, 100,000 x 64 to 1 M"
        yield replace(gathering(name, layout, src[:GROUPS], index), is_memory_bound=True)


def softmax() -> Iterator[Workload]:
    index = torch.randint(GROUPS, (1_000_000,)).sort().values
    ptr = ops.ind2ptr(index, GROUPS)
    peers: dict[str, Callable[..., Tensor]] = {
        "pyg-lib": partial(pyg_lib.ops.softmax_csr, ptr=ptr),
        "torch_scatter": partial(torch_scatter.scatter_softmax, index=index, dim=0),
    }
    name = "softmax_csr, 1 M x 8 in 100,000 groups"
    yield from with_backward(
        name, partial(ops.softmax_csr, ptr=ptr), peers, torch.randn(len(index), 8)
    )

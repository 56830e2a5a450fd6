"""Graphs and points beside torch and stock PyTorch Geometric, which need no compiled package."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, utils

from opwheel import ops

from .inputs import even_graph, power_law_graph
from .workload import Call, Workload, pair_distances, with_backward

GROUPS = 100_000
NODES, EDGES = 170_000, 1_200_000


def _index() -> Tensor:
    """No group is empty, since torch fills those differently."""
    index = torch.cat([torch.arange(GROUPS), torch.randint(GROUPS, (9 * GROUPS,))])
    return index[torch.randperm(len(index))]


def _scatter_reduce(src: Tensor, index: Tensor, reduce: str) -> Tensor:
    out = src.new_zeros(GROUPS, src.size(1))
    return out.scatter_reduce_(0, index[:, None].expand_as(src), src, reduce, include_self=False)


def _index_add(src: Tensor, index: Tensor) -> Tensor:
    return src.new_zeros(GROUPS, src.size(1)).index_add_(0, index, src)


def reductions() -> Iterator[Workload]:
    index = _index()
    indptr = ops.ind2ptr(index.sort().values, GROUPS)
    for width in 1, 64:
        src, shape = torch.randn(len(index), width), f"1 M x {width} into 100,000"
        scatter = partial(ops.scatter, index=index, dim=0, dim_size=GROUPS)
        stock = partial(utils.scatter, index=index, dim_size=GROUPS)
        peers: dict[str, Any] = {"index_add_": partial(_index_add, index=index), "PyG": stock}
        yield from with_backward(f"scatter sum, {shape}", scatter, peers, src)
        yield Workload(
            f"scatter max, {shape}",
            partial(scatter, src, reduce="max"),
            {
                "scatter_reduce": partial(_scatter_reduce, src, index, "amax"),
                "PyG": partial(stock, src, reduce="max"),
            },
        )
        for reduce in "sum", "max":
            yield Workload(
                f"segment_csr {reduce}, {shape}",
                partial(ops.segment_csr, src, indptr, reduce=reduce),
                {"segment_reduce": partial(torch.segment_reduce, src, reduce, offsets=indptr)},
            )


def products() -> Iterator[Workload]:
    for name, kind in ("even", even_graph), ("power-law", power_law_graph):
        graph = kind(NODES, EDGES)
        ours = partial(ops.spmm, graph.rowptr, graph.col, graph.value)
        # It keeps the transpose for the backward pass.
        edges = EdgeIndex(
            torch.stack([graph.row, graph.col]), sparse_size=(NODES, NODES), sort_order="row"
        )
        peers = {
            "torch.sparse.mm": partial(torch.sparse.mm, graph.as_csr()),
            "PyG": partial(edges.fill_cache_().matmul, input_value=graph.value),
        }
        for width in 16, 128:
            title = f"spmm sum, 170,000 nodes, 1.2 M edges, {name} degrees, {width} features"
            yield from with_backward(title, ours, peers, torch.randn(NODES, width), tolerance=5e-3)


def attention() -> Iterator[Workload]:
    """Beside the ops that PyTorch Geometric calls."""
    source, target = torch.randint(NODES, (2, EDGES))
    left, right = torch.randn(2, NODES, 4, 16)
    scores, att = torch.randn(EDGES, 4), torch.randn(4, 16)

    def add(values: Tensor) -> Tensor:
        index = target.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        return values.new_zeros(NODES, *values.shape[1:]).scatter_add_(0, index, values)

    def leaky_dot(x: Tensor, y: Tensor) -> Tensor:
        both = x.index_select(0, source) + y.index_select(0, target)
        return (torch.nn.functional.leaky_relu(both, 0.2) * att).sum(-1)

    def beside(op: str, ours: Any, theirs: Any, *wrt: Tensor) -> Iterator[Workload]:
        name = f"{op}, 170,000 nodes, 1.2 M edges, 4 heads of 16"
        return with_backward(name, ours, {"PyG": theirs}, *wrt, tolerance=1e-4)

    yield from beside(
        "edge_sum",
        lambda x, weight: ops.edge_sum(x, source, target, weight, NODES),
        lambda x, weight: add(x.index_select(0, source) * weight[..., None]),
        *(left, scores),
    )
    yield from beside(
        "edge_dot",
        lambda x, y: ops.edge_dot(x, y, source, target),
        lambda x, y: (x.index_select(0, source) * y.index_select(0, target)).sum(-1),
        *(left, right),
    )
    ours = partial(ops.edge_leaky_dot, left_index=source, right_index=target, att=att)
    yield from beside("edge_leaky_dot", ours, leaky_dot, left, right)
    ours = partial(ops.edge_softmax, index=target, dim_size=NODES)
    yield from beside(
        "edge_softmax", ours, partial(utils.softmax, index=target, num_nodes=NODES), scores
    )


def _knn_by_cdist(clouds: Tensor, k: int, mode: str) -> Tensor:
    count, size, _ = clouds.shape
    distances = torch.cdist(clouds, clouds, compute_mode=f"{mode}_for_euclid_dist")
    queries = torch.arange(count * size, device=clouds.device)
    found = distances.topk(k, largest=False).indices + queries[::size].view(-1, 1, 1)
    return torch.stack([queries.repeat_interleave(k), found.flatten()])


def _fps_by_loop(clouds: Tensor, count: int) -> Tensor:
    each = torch.arange(len(clouds), device=clouds.device)
    picks, nearest = [torch.zeros_like(each)], clouds.new_full(clouds.shape[:2], torch.inf)
    while len(picks) < count:
        offsets = clouds - clouds[each, picks[-1]][:, None]
        nearest = torch.minimum(nearest, offsets.square().sum(2))
        picks.append(nearest.argmax(1))
    return (torch.stack(picks, 1) + each[:, None] * clouds.size(1)).flatten()


def points() -> Iterator[Workload]:
    for count, size in (32, 1024), (1, 20_000):
        # Whole numbers, so that distances are exact and the picks agree.
        clouds = torch.randint(-800, 800, (count, size, 3)).float()
        flat, batch = clouds.flatten(0, 1), torch.arange(count * size) // size
        shape = f"{count} x {size:,} points in 3-D"
        yield Workload(
            f"knn, {shape}, k 16",
            partial(ops.knn, flat, flat, 16, batch, batch),
            {
                "cdist and topk": partial(_knn_by_cdist, clouds, 16, "donot_use_mm"),
                "cdist by products and topk": partial(_knn_by_cdist, clouds, 16, "use_mm"),
            },
            essence=partial(pair_distances, flat),
        )
        yield Workload(
            f"fps, {shape}, ratio 0.25",
            partial(ops.fps, flat, batch, 0.25, random_start=False),
            {"a loop in torch": partial(_fps_by_loop, clouds, size // 4)},
        )


def _twenty_times(checks: str, call: Call) -> Any:
    with mock.patch.dict(os.environ, OPWHEEL_CUDA_CHECKS=checks):
        return [call() for _ in range(20)][-1]


def checks() -> Iterator[Workload]:
    """What it costs to wait for the verdict of each check."""
    calls: dict[str, Call] = {}
    for members in 1000, 1_000_000:
        arguments = torch.randn(members, 16), torch.randint(members // 10, (members,)), 0
        calls[f"scatter_sum of {members:,} x 16"] = partial(
            ops.scatter_sum, *arguments, dim_size=members // 10
        )
    graph = even_graph(NODES, EDGES)
    calls["spmm of 128 features"] = partial(
        ops.spmm, graph.rowptr, graph.col, graph.value, torch.randn(NODES, 128)
    )
    for name, call in calls.items():
        yield Workload(
            f"{name}, 20 calls",
            partial(_twenty_times, "wait", call),
            {"opwheel with OPWHEEL_CUDA_CHECKS=async": partial(_twenty_times, "async", call)},
        )

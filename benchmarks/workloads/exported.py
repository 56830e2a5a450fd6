"""Layers that people deploy through ONNX. Each is exported at a small size, and run at a large."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from opwheel import ops

from .inputs import clustered_boxes


class _Gnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(128, 64)

    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        messages = x[source]
        pooled = [ops.scatter(messages, target, 0, None, x.size(0), how) for how in ("max", "mean")]
        return self.linear(torch.cat(pooled, 1)).relu()


class _Points(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(3, 64)

    def forward(self, pos: Tensor) -> Tensor:
        centres = pos[ops.fps(pos, ratio=0.25, random_start=False)]
        centre, near = ops.knn(pos, centres, 16)
        messages = self.linear(pos[near] - centres[centre]).relu()
        return ops.scatter(messages, centre, 0, None, centres.size(0), "max")


class _EdgeConv(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(6, 64)

    def forward(self, pos: Tensor) -> Tensor:
        source, target = ops.knn_graph(pos, 16)
        messages = self.linear(torch.cat([pos[target], pos[source] - pos[target]], 1)).relu()
        return ops.scatter(messages, target, 0, None, pos.size(0), "max")


class _Spmm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(64, 64)

    def forward(self, x: Tensor, rowptr: Tensor, col: Tensor, value: Tensor) -> Tensor:
        return ops.spmm(rowptr, col, value, self.linear(x)).relu()


class _Proposals(nn.Module):
    def forward(self, features: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
        kept = boxes[ops.nms(boxes, scores, 0.7)]
        return ops.roi_align(features, torch.cat([kept[:, :1] * 0, kept], 1), [7, 7], 0.125, 2)


class _Typed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(8, 64, 64) / 8)

    def forward(self, x: Tensor, types: Tensor) -> Tensor:
        return ops.segment_matmul(x, ops.ind2ptr(types, 8), self.weight)


def _graph(nodes: int) -> tuple[Tensor, ...]:
    return torch.randn(nodes, 64), *(torch.randint(nodes, (10 * nodes,)) for _ in range(2))


def _matrix(nodes: int) -> tuple[Tensor, ...]:
    x, col, row = _graph(nodes)
    return x, ops.ind2ptr(row.sort().values, nodes), col, torch.rand(col.shape)


def _cloud(points: int) -> tuple[Tensor, ...]:
    """On a lattice, where float32 has every distance exactly, and all forms choose alike."""
    cells = torch.randperm(128**3)[:points]
    return (torch.stack([cells // 128**2, cells // 128 % 128, cells % 128], 1) / 128,)


def _proposals(count: int) -> tuple[Tensor, ...]:
    return torch.randn(1, 256, 100, 136), clustered_boxes(count, count // 4), torch.rand(count)


def _typed(count: int) -> tuple[Tensor, ...]:
    return torch.randn(count, 64), torch.randint(8, (count,)).sort().values


@dataclass(frozen=True)
class Layer:
    name: str
    model: Callable[[], nn.Module]
    inputs: Callable[[int], tuple[Tensor, ...]]
    size: int


LAYERS = [
    Layer(
        "GNN: scatter max and mean, 20,000 nodes, 200,000 edges, 64 features", _Gnn, _graph, 20_000
    ),
    Layer("The same, on 200 nodes", _Gnn, _graph, 200),
    Layer("Points: fps, knn and scatter max, 20,000 points", _Points, _cloud, 20_000),
    Layer("EdgeConv, 16,384 points", _EdgeConv, _cloud, 16_384),
    Layer("spmm, 100,000 nodes, 1 M edges, 64 features", _Spmm, _matrix, 100_000),
    Layer("nms and roi_align, 2,000 boxes, 256 channels", _Proposals, _proposals, 2000),
    Layer("segment_matmul, 50,000 x 64 in 8 runs", _Typed, _typed, 50_000),
]

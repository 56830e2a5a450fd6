"""Pairs of inputs between which a simple index would get far slower."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Callable, NamedTuple

import torch
from torch import Tensor

from opwheel import ops

from .specialists import ALL_PAIRS
from .workload import Call


class Step(NamedTuple):
    name: str
    before: Call
    after: Call
    goal: float  # the most times as long


def _small_boxes(count: int) -> Tensor:
    corner = torch.rand(count, 2) * 10 * count**0.5
    return torch.cat([corner, corner + 2 + 10 * torch.rand(count, 2)], dim=1)


def _nms(boxes: Tensor) -> Call:
    return partial(ops.nms, boxes, torch.rand(len(boxes)), 0.5)


def _nms_rotated(count: int) -> Call:
    upright = ops.box_convert(_small_boxes(count), "xyxy", "cxcywh")
    boxes = torch.cat([upright, 180 * torch.rand(count, 1)], dim=1)
    return partial(ops.nms_rotated, boxes, torch.rand(count), 0.5)


def _two_hubs(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """rowptr, col, and a tenth of the leaves. Each leaf has an edge to either hub, and back."""
    leaves = torch.arange(2, count + 2)
    rowptr = torch.cat([torch.tensor([0, count]), 2 * count + 2 * torch.arange(count + 1)])
    return rowptr, torch.cat([leaves, leaves, torch.tensor([0, 1]).repeat(count)]), leaves[::10]


def _walks(count: int) -> Call:
    return partial(torch.ops.opwheel.random_walk, *_two_hubs(count), 10, 1.0, 2.0, torch.tensor(0))


def _weighted_sample(count: int) -> Call:
    sample = partial(ops.neighbor_sample, edge_weight=torch.rand(4 * count), disjoint=True)
    return partial(sample, *_two_hubs(count), [2, 5])


def _radius_graph(points: Tensor) -> Call:
    return partial(ops.radius_graph, points, 0.1)


def _knn_on_a_plane(dims: int) -> Call:
    points = torch.rand(50_000, 2) @ torch.linalg.qr(torch.randn(dims, 2)).Q.T
    return partial(ops.knn, points, points, 16)


def _by_first_coordinate(points: Tensor) -> Tensor:
    return points[points[:, 0].argsort()]


_TENFOLD: list[tuple[str, int, Callable[[int], Call], float]] = [
    ("radius_graph 0.1 in a cube", 30_000, lambda n: _radius_graph(torch.rand(n, 3)), 20),
    (
        "the same, sorted along one side",
        30_000,
        lambda n: _radius_graph(_by_first_coordinate(torch.rand(n, 3))),
        25,
    ),
    ("nms of small boxes at constant density", 100_000, lambda n: _nms(_small_boxes(n)), 25),
    (
        "nms of two far groups",
        10_000,
        lambda n: _nms(_small_boxes(n) + 1e6 * torch.randint(2, (n, 1))),
        25,
    ),
    ("nms of boxes without area", 10_000, lambda n: _nms(torch.zeros(n, 4)), 25),
    ("nms_rotated of small boxes", 5000, _nms_rotated, 25),
    ("random_walk, q 2, between two hubs", 10_000, _walks, 25),
    ("neighbor_sample, weighted and disjoint, there", 10_000, _weighted_sample, 25),
    (
        "ego_k_hop_sample_adj, there",
        10_000,
        lambda n: partial(ops.ego_k_hop_sample_adj, *_two_hubs(n), 2, 5),
        25,
    ),
]


def steps() -> Iterator[Step]:
    torch.manual_seed(0)
    for name, size, make, goal in _TENFOLD:
        yield Step(f"{name}, {size:,} to {10 * size:,}", make(size), make(10 * size), goal)
    before, after = (_radius_graph(torch.rand(50_000, dims)) for dims in (12, 13))
    yield Step("radius_graph 0.1 of 50,000, 12 to 13 dimensions", before, after, 3)
    name = "knn of 50,000 on a plane, within 12 to 24 dimensions"
    yield Step(name, _knn_on_a_plane(12), _knn_on_a_plane(24), 5)
    points = torch.randn(20_000, 16)
    apart = points + 1000 * torch.randint(2, (len(points), 1))
    before, after = (partial(ops.knn, each, each, 16) for each in (points, apart))
    yield Step("knn of 20,000 in 16 dimensions, one group to two far ones", before, after, 5)
    centre, sphere = 1e-3 * torch.randn(10_000, 3), torch.randn(100_000, 3)
    sphere /= sphere.norm(dim=1, keepdim=True)
    name = (
        "nearest, 10,000 at the centre to 100,000 on a sphere: faiss's pass over all pairs to ours"
    )
    all_pairs = partial(ALL_PAIRS["faiss"], sphere, centre, 1)
    yield Step(name, all_pairs, partial(ops.nearest, centre, sphere), 1.5)

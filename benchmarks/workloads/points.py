"""Point clouds."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch_cluster
import torch_spline_conv
from scipy.spatial import cKDTree
from torch import Tensor

from opwheel import ops

from .workload import Call, Workload, with_backward


def sorted_pairs(pairs: Tensor) -> Tensor:
    return (pairs[0] * 2**32 + pairs[1]).sort().values


def knn_with_scipy(points: Tensor, k: int) -> Tensor:
    found = cKDTree(points.numpy()).query(points.numpy(), k, workers=torch.get_num_threads())[1]
    return torch.stack(
        [torch.arange(len(points)).repeat_interleave(k), torch.from_numpy(found).flatten()]
    )


def knn(
    name: str, points: Tensor, k: int, batch: Tensor | None, others: dict[str, Call]
) -> Workload:
    def distances(pairs: Tensor) -> Tensor:
        """Rounding may order near ties differently."""
        return (points[pairs[0]] - points[pairs[1]]).norm(dim=1)

    arguments = points, points, k, batch, batch
    peers: dict[str, Call] = {"torch_cluster": partial(torch_cluster.knn, *arguments), **others}
    return Workload(f"knn, {name}, k {k}", partial(ops.knn, *arguments), peers, essence=distances)


def searches() -> Iterator[Workload]:
    points, many = torch.rand(20_000, 3), torch.rand(1_000_000, 3)
    for name, cloud in ("20,000", points), ("1 M", many):
        tree: dict[str, Call] = {"SciPy cKDTree": partial(knn_with_scipy, cloud, 16)}
        yield knn(f"{name} points in 3-D", cloud, 16, None, tree)

    features, batch = torch.randn(8, 1024, 64), torch.arange(8 * 1024) // 1024

    def with_cdist() -> Tensor:
        found = torch.cdist(features, features).topk(20, largest=False).indices.flatten()
        queries = torch.arange(len(batch)).repeat_interleave(20)
        return torch.stack([queries, found + queries // 1024 * 1024])

    yield knn(
        "8 x 1,024 points in 64-D",
        features.flatten(0, 1),
        20,
        batch,
        {"cdist and topk": with_cdist},
    )

    def row(title: str, name: str, *arguments: Any, **options: Any) -> Workload:
        ours, theirs = (partial(getattr(each, name), *arguments) for each in (ops, torch_cluster))
        return Workload(title, ours, {"torch_cluster": theirs}, **options)

    yield row(
        "radius 0.06, cap 64, 20,000 points",
        "radius",
        points,
        points,
        0.06,
        None,
        None,
        64,
        essence=sorted_pairs,
    )
    yield row("nearest, 20,000 points to 2,000", "nearest", points, many[:2000])
    yield row("fps, 20,000 points, ratio 0.25", "fps", points, None, 0.25, False)
    yield row("fps, 8 x 1,024 points, ratio 0.5", "fps", many[: len(batch)], batch, 0.5, False)
    yield row("grid_cluster, 1 M points", "grid_cluster", many, torch.full((3,), 0.01))


def clusters() -> Iterator[Workload]:
    nodes = 200_000
    row, col = ops.knn_graph(torch.rand(nodes, 3), 8, flow="target_to_source")
    rowptr, weight, seed = ops.ind2ptr(row, nodes), torch.rand(len(col)), torch.tensor(0)
    yield Workload(
        "graclus, 200,000 nodes, 1.6 M weighted edges",
        partial(torch.ops.opwheel.graclus, rowptr, col, weight, seed),
        {"torch_cluster": partial(torch.ops.torch_cluster.graclus, rowptr, col, weight)},
        tolerance=0.002,
        essence=lambda cluster: len(cluster.unique()) / nodes,
    )
    for p, q in (1.0, 1.0), (0.5, 2.0):
        arguments = rowptr, col, torch.arange(0, nodes, 4), 20, p, q
        yield Workload(
            f"random_walk, same graph, 50,000 x 20 steps, p {p:g}, q {q:g}",
            partial(torch.ops.opwheel.random_walk, *arguments, seed),
            {"torch_cluster": partial(torch.ops.torch_cluster.random_walk, *arguments)},
            tolerance=0.002,
            # The share of steps that go back.
            essence=lambda walks: (walks[0][:, 2:] == walks[0][:, :-2]).float().mean(),
        )


def splines() -> Iterator[Workload]:
    pseudo, grid = (
        torch.rand(100_000, 3),
        (torch.full((3,), 5), torch.ones(3, dtype=torch.uint8), 1),
    )
    yield from with_backward(
        "spline_basis, 100,000 edges in 3-D, degree 1",
        lambda pseudo: ops.spline_basis(pseudo, *grid)[0],
        {"torch_spline_conv": lambda pseudo: torch_spline_conv.spline_basis(pseudo, *grid)[0]},
        pseudo,
    )
    basis, index = ops.spline_basis(pseudo[:20_000], *grid)
    yield from with_backward(
        "spline_weighting, 20,000 of those edges, 32 to 64 channels",
        lambda x, weight: ops.spline_weighting(x, weight, basis, index),
        {
            "torch_spline_conv": lambda x, weight: torch_spline_conv.spline_weighting(
                x, weight, basis, index
            )
        },
        torch.randn(len(basis), 32),
        torch.randn(125, 32, 64) / 8,
        tolerance=1e-4,
    )

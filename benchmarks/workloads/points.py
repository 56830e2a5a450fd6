"""Point clouds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torch_cluster
import torch_spline_conv
from scipy.spatial import cKDTree
from torch import Tensor

from opwheel import ops

from .inputs import clustered_points
from .workload import Backward, Workload, beside, pair_distances, with_backward

row = partial(beside, torch_cluster)


def sorted_pairs(pairs: Tensor) -> Tensor:
    return (pairs[0] * 2**32 + pairs[1]).sort().values


def _query(sources: Tensor, queries: Tensor, k: int) -> Tensor:
    found = cKDTree(sources.numpy()).query(queries.numpy(), k, workers=torch.get_num_threads())
    return torch.from_numpy(found[1]).flatten()


def knn_with_scipy(points: Tensor, k: int) -> Tensor:
    return torch.stack([torch.arange(len(points)).repeat_interleave(k), _query(points, points, k)])


def knn(name: str, points: Tensor, k: int, batch: Tensor | None = None) -> Workload:
    workload = row("knn", f"knn, {name}, k {k}", points, points, k, batch, batch)
    workload.essence = partial(pair_distances, points)
    if batch is None:
        workload.peers = {**workload.peers, "SciPy cKDTree": partial(knn_with_scipy, points, k)}
    return workload


def radius(name: str, points: Tensor, r: float, cap: int, batch: Tensor | None = None) -> Workload:
    workload = row("radius", f"radius {r}, cap {cap}, {name}", points, points, r, batch, batch, cap)

    def essence(pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Past the cap, the peer takes those that it meets first."""
        counts = pairs[0].bincount(minlength=len(points))
        return counts, sorted_pairs(pairs[:, counts[pairs[0]] < cap])

    return replace(workload, essence=essence)


def searches() -> Iterator[Workload]:
    points, name = torch.rand(20_000, 3), "20,000 points in 3-D"
    yield replace(knn(name, points, 16), goal=3)
    yield replace(radius(name, points, 0.06, 64), goal=3)
    yield row("fps", f"fps, {name}, ratio 0.25", points, None, 0.25, False, goal=50)
    for k in 1, 100:
        yield knn(name, points, k)
    yield radius(name, points, 0.3, 32)
    centres = torch.rand(2000, 3)
    nearest = row("nearest", "nearest, 20,000 points to 2,000", points, centres)
    by_scipy = {"SciPy cKDTree": lambda: _query(centres, points, 1)}
    yield replace(nearest, peers={**nearest.peers, **by_scipy})
    yield row("knn", "knn, 10 queries among 20,000 points, k 16", points, points[:10], 16)

    kinds = {
        "20,000 clustered points": (clustered_points(20_000), None, 0.01),
        "8 x 1,024 points": (points[:8192], torch.arange(8192) // 1024, 0.2),
        "800 x 25 points": (points, torch.arange(20_000) // 25, 0.4),
    }
    for name, (cloud, batch, r) in kinds.items():
        yield knn(name, cloud, 16, batch)
        yield radius(name, cloud, r, 32, batch)
        yield row("fps", f"fps, {name}, ratio 0.25", cloud, batch, 0.25, False)

    features, batch = torch.randn(8, 1024, 64), torch.arange(8 * 1024) // 1024

    def with_cdist() -> Tensor:
        found = torch.cdist(features, features).topk(20, largest=False).indices.flatten()
        queries = torch.arange(len(batch)).repeat_interleave(20)
        return torch.stack([queries, found + queries // 1024 * 1024])

    wide = knn("8 x 1,024 points in 64-D", features.flatten(0, 1), 20, batch)
    yield replace(wide, peers={**wide.peers, "cdist and topk": with_cdist})
    voxels = torch.rand(1_000_000, 3), torch.full((3,), 0.01)
    yield row("grid_cluster", "grid_cluster, 1 M points", *voxels)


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
    pseudo = torch.rand(100_000, 3)
    grid = torch.full((3,), 5), torch.ones(3, dtype=torch.uint8), 1
    name = "spline_basis, 100,000 edges in 3-D, degree 1"
    yield beside(torch_spline_conv, "spline_basis", name, pseudo, *grid)
    ours, theirs = (
        Backward(lambda pseudo, each=each: each.spline_basis(pseudo, *grid)[0], pseudo)
        for each in (ops, torch_spline_conv)
    )
    yield Workload(f"{name}: backward", ours, {"torch_spline_conv": theirs})
    basis, index = ops.spline_basis(pseudo[:20_000], *grid)
    yield from with_backward(
        "spline_weighting, 20,000 of those edges, 32 to 64 channels",
        partial(ops.spline_weighting, basis=basis, weight_index=index),
        {
            "torch_spline_conv": lambda x, weight: torch_spline_conv.spline_weighting(
                x, weight, basis, index
            )
        },
        torch.randn(len(basis), 32),
        torch.randn(125, 32, 64) / 8,
        tolerance=1e-4,
    )

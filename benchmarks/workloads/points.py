"""Point clouds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Callable

import torch
import torch_cluster
import torch_spline_conv
from torch import Tensor

from opwheel import ops

from .inputs import clustered_points
from .specialists import ALL_PAIRS, TREES, also, farthest_points, within_radius
from .workload import Backward, Workload, beside, with_backward

row = partial(beside, torch_cluster)


def sorted_pairs(pairs: Tensor) -> Tensor:
    return (pairs[0] * 2**32 + pairs[1]).sort().values


def knn(
    name: str,
    points: Tensor,
    k: int,
    batch: Tensor | None = None,
    queries: Tensor | None = None,
    slow_peers: bool = True,
) -> Workload:
    queries = points if queries is None else queries
    workload = row("knn", f"knn, {name}, k {k}", points, queries, k, batch, batch)

    def distances(found: Tensor) -> Tensor:
        """Rounding may order near ties differently."""
        is_pairs = found.shape == (2, len(queries) * k)
        sources = (found[1] if is_pairs else found).reshape(len(queries), k).long()
        return torch.stack([(points[each] - queries).norm(dim=1) for each in sources.T])

    workload = replace(workload, essence=distances, peers=workload.peers if slow_peers else {})
    if batch is not None:
        return workload
    others = TREES if points.size(1) <= 3 else ALL_PAIRS
    return also(
        workload, {peer: partial(call, points, queries, k) for peer, call in others.items()}
    )


def radius(name: str, points: Tensor, r: float, cap: int, batch: Tensor | None = None) -> Workload:
    workload = row("radius", f"radius {r}, cap {cap}, {name}", points, points, r, batch, batch, cap)

    def essence(pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Past the cap, the peers take those that they meet first, or the nearest."""
        if len(pairs) > 2:
            is_source = (pairs >= 0) & (pairs < len(points))
            pairs = torch.stack([is_source.nonzero()[:, 0], pairs[is_source]])
        counts = pairs[0].bincount(minlength=len(points))
        return counts, sorted_pairs(pairs[:, counts[pairs[0]] < cap])

    workload = replace(workload, essence=essence)
    return workload if batch is not None else also(workload, within_radius(points, r, cap))


def fps(name: str, points: Tensor, count: int, goal: float | None = None) -> Workload:
    def furthest_left(samples: Tensor) -> Tensor:
        """The peer starts at another point. By its logarithm, a tolerance is a relative one."""
        return (
            (points - points[samples][ops.nearest(points, points[samples])]).norm(dim=1).max().log()
        )

    ours = partial(ops.fps, points, random_start=False, count=count)
    peers = farthest_points(points, count)
    return Workload(f"fps, {count:,} of {name}", ours, peers, 0.005, furthest_left, goal)


def searches() -> Iterator[Workload]:
    points, name = torch.rand(20_000, 3), "20,000 points in 3-D"
    yield replace(knn(name, points, 16), goal=4)
    many, others = torch.rand(2, 500_000, 3)
    yield replace(knn("500,000 points in 3-D", many, 1, queries=others, slow_peers=False), goal=4)
    for count, dims, goal in (10_000, 64, 2), (5000, 768, 1.2):
        wide = knn(f"{count:,} points in {dims}-D", torch.randn(count, dims), 20, slow_peers=False)
        yield replace(wide, goal=goal)
    yield replace(radius(name, points, 0.06, 64), goal=3)
    yield fps("100,000 points in 3-D", many[:100_000], 4096, goal=5)
    yield fps(name, points, 5000)
    for k in 1, 100:
        yield knn(name, points, k)
    yield radius(name, points, 0.3, 32)
    centres = torch.rand(2000, 3)
    nearest = row(
        "nearest", "nearest, 20,000 points to 2,000", points, centres, essence=Tensor.long
    )
    yield also(nearest, {peer: partial(call, centres, points, 1) for peer, call in TREES.items()})
    yield knn("10 queries among 20,000 points", points, 16, queries=points[:10])

    clustered = clustered_points(20_000)
    yield knn("20,000 clustered points", clustered, 16)
    yield radius("20,000 clustered points", clustered, 0.01, 32)
    yield fps("20,000 clustered points", clustered, 5000)
    for clouds, size, r in (8, 1024, 0.2), (800, 25, 0.4):
        name, cloud = f"{clouds} x {size:,} points", points[: clouds * size]
        batch = torch.arange(len(cloud)) // size
        yield knn(name, cloud, 16, batch)
        yield radius(name, cloud, r, 32, batch)
        yield row("fps", f"fps, {name}, ratio 0.25", cloud, batch, 0.25, False)

    features, batch = torch.randn(8, 1024, 64), torch.arange(8 * 1024) // 1024

    def by_cloud(call: Callable[..., Tensor]) -> Tensor:
        return torch.cat([call(each, each, 20) + 1024 * i for i, each in enumerate(features)])

    wide = knn("8 x 1,024 points in 64-D", features.flatten(0, 1), 20, batch)
    yield also(wide, {peer: partial(by_cloud, call) for peer, call in ALL_PAIRS.items()})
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

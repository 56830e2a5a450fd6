"""The graph samplers, on a million nodes with 20 million edges."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Callable

import pyg_lib
import torch
import torch_cluster  # noqa: F401  (for its ops)
import torch_sparse  # noqa: F401
from torch import Tensor

from opwheel import ops

from .workload import Workload

NODES, EDGES, SEEDS, HOPS = 10**6, 2 * 10**7, 1024, [15, 10, 5]


def graph(nodes: int = NODES, edges: int = EDGES) -> tuple[Tensor, Tensor]:
    row = torch.randint(nodes, (edges,)).sort().values
    return ops.ind2ptr(row, nodes), torch.randint(nodes, (edges,))


def sizes(result: Any) -> Tensor:
    """Two draws agree in little else. By logarithms, a tolerance is a relative one."""
    first = result if isinstance(result, tuple) else (result,)
    parts = [x for each in first[:4] for x in (each.values() if isinstance(each, dict) else [each])]
    return torch.tensor(sorted(len(each) for each in parts)).log1p()


def drawn(name: str, ours: Callable[..., Any], peer: Any, *given: Any, **named: Any) -> Workload:
    """`peer` is a function of pyg_lib, or an op of another package."""
    goal = named.pop("goal", None)
    package = getattr(peer, "_qualified_op_name", "pyg_lib::").partition("::")[0]
    peers = {package: partial(peer, *given, **named)}
    return Workload(name, partial(ours, *given, **named), peers, 0.02, sizes, goal)


def neighbors() -> Iterator[Workload]:
    (rowptr, col), seed = graph(), torch.randperm(NODES)[:SEEDS]

    def row(name: str, hops: list[int] = HOPS, **options: Any) -> Workload:
        functions = ops.neighbor_sample, pyg_lib.sampler.neighbor_sample
        return drawn(
            f"neighbor_sample {hops}{name}", *functions, rowptr, col, seed, hops, **options
        )

    yield row("", goal=3)
    yield row(", disjoint", disjoint=True)
    yield row(", with replacement", replace=True)
    yield row(", weighted", HOPS[:2], edge_weight=torch.rand(EDGES))
    times = {"edge_time": torch.arange(EDGES), "seed_time": torch.randint(EDGES, (SEEDS,))}
    yield row(", by edge time", HOPS, **times, disjoint=True, temporal_strategy="last")

    kinds = ("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a")
    typed = dict.fromkeys(kinds, rowptr), {kind: (col + i) % NODES for i, kind in enumerate(kinds)}
    yield drawn(
        "hetero_neighbor_sample [10, 10], 3 relations",
        *(ops.hetero_neighbor_sample, pyg_lib.sampler.hetero_neighbor_sample),
        *(*typed, {"a": seed}, {kind: [10, 10] for kind in kinds}),
    )
    theirs = torch.ops.torch_sparse
    by_name = [{"__".join(kind): x for kind, x in each.items()} for each in typed]
    budget = *by_name, {"a": seed}, {name: [4096] * 2 for name in "ab"}, 2
    hgt = drawn("hgt_sample 2 hops of 4,096", ops.hgt_sample, theirs.hgt_sample, *budget)
    hgt.essence = lambda result: sizes(result[:1])
    yield hgt
    yield drawn("sample_adj 10", ops.sample_adj, theirs.sample_adj, rowptr, col, seed, 10, False)
    ego = ops.ego_k_hop_sample_adj, theirs.ego_k_hop_sample_adj
    yield drawn("ego_k_hop_sample_adj 2 hops of 5", *ego, rowptr, col, seed, 2, 5, False)
    edges = ops.edge_sample, torch.ops.torch_cluster.neighbor_sampler
    yield drawn("edge_sample 10", *edges, seed, rowptr, 10, 1.0)


def subgraphs() -> Iterator[Workload]:
    theirs = torch.ops.torch_sparse
    for nodes, kept in (NODES, 50_000), (10_000, 2000):
        (rowptr, col), idx = graph(nodes, 20 * nodes), torch.randperm(nodes)[:kept]
        rows: list[tuple[str, str, Any, tuple[Any, ...]]] = [
            ("subgraph", "pyg_lib", pyg_lib.sampler, (rowptr, col, idx)),
            ("saint_subgraph", "torch_sparse", theirs, (idx, rowptr, col, col)),
            ("relabel", "torch_sparse", theirs, (col[: 20 * kept], idx)),
            ("relabel_one_hop", "torch_sparse", theirs, (rowptr, col, col.float(), idx, True)),
        ]
        for op, package, home, arguments in rows:
            calls = [partial(getattr(each, op), *arguments) for each in (ops, home)]
            yield Workload(f"{op}, {kept:,} of {nodes:,} nodes", calls[0], {package: calls[1]})

"""Given a seed, the random graph ops give exactly what they give on the CPU."""

import math

import pytest
import torch
from torch import tensor

from contract.case import pointers
from support.as_on_cpu import assert_as_on_cpu

ops = torch.ops.opwheel


def csr(row, col, nodes):
    return pointers(row.bincount(minlength=nodes)), col[row.sort(stable=True).indices]


def directed(nodes, edges):
    """With loops, repeated edges, dead ends and two hubs."""
    row, col = torch.randint(nodes, (2, edges))
    row[: edges // 8] %= 2
    col[-edges // 8 :] %= 3
    return csr(row, col, nodes)


def clique_among(nodes, members):
    return csr(*torch.cartesian_prod(*[torch.arange(members)] * 2).T, nodes)


GRAPHS = {
    "one node": lambda: directed(1, 2),
    "no edges": lambda: directed(700, 0),
    "one block": lambda: directed(1500, 4000),
    "several blocks": lambda: directed(3000, 14_000),
    "a warp for each row": lambda: directed(250, 17_000),
    "a dense spot": lambda: clique_among(8000, 100),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_graclus(name, weighted):
    rowptr, col = GRAPHS[name]()
    weights = tensor([-1, -0.0, 0, 1, 1, 2, math.inf, math.nan])
    weight = weights[torch.randint(len(weights), col.shape)] if weighted else None
    assert_as_on_cpu(ops.graclus, rowptr, col, weight, torch.randint(2**62, ()))


def test_graclus_finishes_a_dense_spot_without_waiting(monkeypatch):
    monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "async")
    assert_as_on_cpu(ops.graclus, *GRAPHS["a dense spot"](), None, tensor(5))


@pytest.mark.parametrize("p, q", [(1, 1), (0.25, 4), (3, 0.5), (1e-9, 1)])
@pytest.mark.parametrize("edges, walks", [(300, 1500), (3000, 45)], ids=["threads", "warps"])
def test_random_walk(edges, walks, p, q):
    start = torch.randint(100, (walks,))
    assert_as_on_cpu(ops.random_walk, *directed(100, edges), start, 6, p, q, tensor(-9))


@pytest.mark.parametrize("degree", [2, 16], ids=["threads", "warps"])
@pytest.mark.parametrize("name, value", [("col", 10**9), ("col", -1), ("rowptr", 10**9)])
def test_biased_walk_checks_what_it_reads(name, value, degree):
    """Every edge of node n leads to n + 1."""
    nodes = 70_000 // degree
    following = torch.arange(nodes).roll(-1).repeat_interleave(degree)
    graph = dict(rowptr=torch.arange(nodes + 1) * degree, col=following)
    graph[name][3 * degree : 4 * degree] = value
    with pytest.raises(RuntimeError, match=f"opwheel::random_walk: {name} .*{value}"):
        ops.random_walk(*graph.values(), tensor([0]), 60, 0.5, 2.0, tensor(1))

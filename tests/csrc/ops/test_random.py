"""The random ops follow torch's generator, and draw from the right distributions."""

import collections

import pytest
import torch
from torch import Tensor, tensor

from opwheel import ops
from opwheel._torch.loader import load_ops
from opwheel._torch.seed import new_seed
from support.torchscript import script, trace

POINTS = torch.rand(500, 3, generator=torch.Generator().manual_seed(0))
ROW, COL = ops.knn_graph(POINTS, 6, flow="target_to_source")
ROWPTR = ops.ind2ptr(ROW, 500)
CALLS = {
    "fps": lambda: ops.fps(POINTS, torch.arange(500) // 50),
    "graclus_cluster": lambda: ops.graclus_cluster(ROW, COL),
    "weighted graclus_cluster": lambda: ops.graclus_cluster(ROW, COL, COL.float()),
    "random_walk": lambda: ops.random_walk(ROW, COL, ROW, 3),
    "pyg::fps": lambda: torch.ops.pyg.fps(POINTS, torch.arange(11) * 50),
    "torch_cluster::graclus": lambda: torch.ops.torch_cluster.graclus(ROWPTR, COL, None),
}


@pytest.mark.parametrize("name", CALLS)
def test_follows_manual_seed(name):
    draws = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        draws.append([CALLS[name]().tolist() for _ in range(2)])
    assert draws[0] == draws[1] != draws[2]
    assert draws[0][0] != draws[0][1]


def two_by_function(rowptr: Tensor, row: Tensor, col: Tensor):
    return ops.graclus_cluster(row, col, col), ops.graclus_cluster(row, col, col)


def two_by_alias(rowptr: Tensor, row: Tensor, col: Tensor):
    return torch.ops.pyg.graclus_cluster(rowptr, col), torch.ops.pyg.graclus_cluster(rowptr, col)


@pytest.mark.parametrize("function", [two_by_function, two_by_alias])
def test_torchscript_does_not_merge_equal_calls(function):
    scripted = script(function)
    # It optimises from the third run on.
    for _ in range(4):
        assert not torch.equal(*scripted(ROWPTR, ROW, COL))


@pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")
def test_a_trace_draws_anew_at_each_call():
    traced = trace(lambda x: ops.fps(x, torch.arange(500) // 50), POINTS, check_trace=False)
    assert len({tuple(traced(POINTS).tolist()) for _ in range(5)}) == 5


def test_only_the_random_aliases_are_marked():
    marked = {alias["name"] for alias in load_ops().table["aliases"] if alias["is_random"]}
    assert {name.split("::")[1] for name in marked} == {
        "fps",
        "fps.v1_5_8",
        "graclus",
        "graclus_cluster",
        "random_walk",
        "neighbor_sample",
        "neighbor_sampler",
        "edge_sample",
        "sample_adj",
        "ego_k_hop_sample_adj",
    }


def assert_frequencies(draws, weights):
    """Within five standard errors."""
    counts = collections.Counter(draws)
    assert set(counts) <= set(weights)
    for outcome, weight in weights.items():
        share = weight / sum(weights.values())
        assert (
            abs(counts[outcome] - share * len(draws))
            <= 5 * (len(draws) * share * (1 - share)) ** 0.5
        )


def test_fps_starts_anywhere_alike():
    starts = ops.fps(torch.rand(30_000), torch.arange(30_000) // 5, count=1) % 5
    assert_frequencies(starts.tolist(), dict.fromkeys(range(5), 1))


def test_graclus_takes_nodes_and_neighbours_in_random_order():
    """Of a triangle, any one node is left alone."""
    first = torch.arange(0, 9000, 3)[:, None]
    row, col = (
        (first + tensor([0, 0, 1, 1, 2, 2])).flatten(),
        (first + tensor([1, 2, 0, 2, 0, 1])).flatten(),
    )
    clusters = ops.graclus_cluster(row, col).view(-1, 3) - first
    assert_frequencies(
        list(map(tuple, clusters.tolist())), {(0, 0, 2): 1, (0, 1, 0): 1, (0, 1, 1): 1}
    )


def test_graclus_pairs_along_heavy_edges():
    row, col, weight = tensor([[2, 0, 1, 1, 2, 3, 0], [3, 1, 0, 2, 1, 2, 0], [5, 5, 5, 1, 1, 5, 9]])
    assert ops.graclus_cluster(row, col, weight, 5).tolist() == [0, 0, 2, 2, 4]


@pytest.mark.parametrize("p, q", [(1, 1), (0.25, 4), (5, 0.5), (1e9, 2e9), (1e-9, 1)])
def test_second_step_has_node2vec_s_bias(p, q):
    """From 0 the walk can only go to 1. Of the nodes after that, 2 has an edge back to 0."""
    row, col = tensor([[0, 1, 1, 1, 1, 2], [1, 0, 2, 3, 4, 0]])
    walks = ops.random_walk(row, col, torch.zeros(30_000).long(), 2, p, q)
    assert_frequencies(walks[:, 2].tolist(), {0: 1 / p, 2: 1, 3: 1 / q, 4: 1 / q})


def test_walk_numbers_the_sorted_edges_and_stays_at_a_dead_end():
    nodes, edges = ops.random_walk(
        tensor([1, 0]), tensor([2, 1]), tensor([0, 4]), 3, return_edge_indices=True
    )
    assert (nodes.tolist(), edges.tolist()) == ([[0, 1, 2, 2], [4] * 4], [[0, 1, -1], [-1] * 3])


@pytest.mark.parametrize("function", [ops.random_walk, script(ops.random_walk)])
@pytest.mark.parametrize("num_nodes", [None, 10**18])
def test_a_walk_s_nodes_are_only_names(function, num_nodes):
    row, col, start = COL, ROW, torch.arange(502)
    torch.manual_seed(1)
    nodes, edges = ops.random_walk(row, col, start, 4, 0.5, 2.0, return_edge_indices=True)
    torch.manual_seed(1)
    far_apart = [each * 10**15 for each in (row, col, start)]
    walks = function(*far_apart, 4, 0.5, 2.0, True, num_nodes, True)
    assert torch.equal(walks[0], nodes * 10**15)
    assert torch.equal(walks[1], edges)


@pytest.mark.parametrize(
    "name, value", [("col", 10**9), ("col", -1), ("rowptr", 10**9), ("rowptr", -1)]
)
def test_short_walk_on_a_large_graph_checks_what_it_reads(name, value):
    graph = dict(rowptr=torch.arange(200_001), col=torch.arange(200_000).roll(-1))
    graph[name][3] = value
    with pytest.raises(RuntimeError, match=f"opwheel::random_walk: {name} .*{value}"):
        torch.ops.opwheel.random_walk(*graph.values(), tensor([0]), 9, 1.0, 1.0, new_seed())


@pytest.mark.parametrize(
    "call, pattern",
    [
        (lambda: ops.graclus_cluster(ROW, COL[1:]), "graclus_cluster: row and col must be vectors"),
        (lambda: ops.graclus_cluster(ROW, COL, COL[1:]), "graclus_cluster: row and weight must"),
        (lambda: ops.graclus_cluster(ROW - 1, COL), "graclus_cluster: row must not be negative"),
        (lambda: ops.random_walk(ROW, COL, ROW, 1, num_nodes=9), "random_walk: row holds 499, but"),
        (
            lambda: ops.random_walk(COL, ROW, ROW, 1, coalesced=False),
            "random_walk: row must be sorted",
        ),
        (lambda: ops.graclus_cluster(ROW.float(), COL), "graclus_cluster: row must hold integers"),
        (lambda: ops.graclus_cluster(ROW, COL, None, -1), "graclus_cluster: num_nodes must not"),
    ],
)
def test_bad_edges(call, pattern):
    with pytest.raises(ValueError, match=f"opwheel::{pattern}"):
        call()

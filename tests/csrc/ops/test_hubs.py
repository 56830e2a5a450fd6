"""Walks and samples that meet one long row many times, and so index it."""

import pytest
import torch
from torch import tensor

from opwheel import ops

pytestmark = pytest.mark.beyond_emulation

LEAVES = 3000


def graph_of(rows):
    rowptr = tensor([0, *map(len, rows)]).cumsum(0)
    return rowptr, torch.cat([torch.as_tensor(row) for row in rows])


def shuffled(values):
    return values[torch.randperm(len(values))]


def test_a_walk_finds_the_previous_node_in_an_unsorted_row():
    """Hubs 0 and 1 lead to the even and the odd leaves, leaves to node 2, and that to both hubs."""
    leaves = torch.arange(3, LEAVES)
    hubs = [shuffled(leaves[leaves % 2 == hub]) for hub in (0, 1)]
    rowptr, col = graph_of([*hubs, [0, 1], *[[2]] * len(leaves)])
    walks, _ = torch.ops.opwheel.random_walk(rowptr, col, leaves, 2, 1.0, 1e12, tensor(0))
    assert torch.equal(walks[:, 2], leaves % 2)


@pytest.mark.parametrize("replace", [False, True])
def test_each_batch_draws_by_the_hub_s_whole_weights(replace):
    rowptr, col = graph_of([torch.arange(1, LEAVES), *[[0]] * (LEAVES - 1)])
    weight = torch.full((len(col),), 1e-9)
    weight[:3] = tensor([1.0, 2, 5])
    seeds = torch.zeros(4000, dtype=torch.long)
    options = dict(edge_weight=weight, disjoint=True, replace=replace)
    edges = ops.neighbor_sample(rowptr, col, seeds, [1], **options)[3]
    torch.testing.assert_close(edges.bincount() / 4000, weight[:3] / 8, rtol=0, atol=0.04)


def test_ego_graphs_around_a_hub_have_all_their_edges():
    twice = shuffled(torch.arange(LEAVES).repeat(2))
    rowptr, col = graph_of([twice, *[[0, leaf // 2] for leaf in range(1, LEAVES)]])
    found = ops.ego_k_hop_sample_adj(rowptr, col, torch.arange(1, 200), 2, 3)
    own_rowptr, own_col, nodes, edges, pointers, _ = found
    for first, last in zip(pointers.tolist(), pointers[1:].tolist()):
        members = nodes[first:last]
        rows = [torch.arange(rowptr[node], rowptr[node + 1]) for node in members]
        expected = torch.cat([row[torch.isin(col[row], members)] for row in rows])
        own = slice(own_rowptr[first], own_rowptr[last])
        assert torch.equal(edges[own], expected)
        assert torch.equal(nodes[own_col[own]], col[expected])
        assert first <= own_col[own].min() <= own_col[own].max() < last

import pytest
import torch
from torch_geometric import nn
from torch_geometric.utils import to_undirected

from .graphs import graph, pairs

BATCH = torch.arange(40) // 25


@pytest.fixture
def pos():
    return torch.rand(40, 3, dtype=torch.float64)


def distances(pos):
    """Infinite to itself and to the other cloud."""
    apart = (BATCH[:, None] != BATCH).fill_diagonal_(True)
    return torch.cdist(pos, pos).masked_fill(apart, torch.inf)


def test_knn_graph(pos):
    sources = distances(pos).topk(3, largest=False).indices.flatten()
    expected = torch.stack([sources, torch.arange(40).repeat_interleave(3)])
    assert pairs(nn.knn_graph(pos, 3, BATCH)) == pairs(expected)


def test_radius_graph(pos):
    assert pairs(nn.radius_graph(pos, 0.4, BATCH)) == pairs((distances(pos) < 0.4).nonzero().T)


def test_fps(pos):
    expected = [0]
    while len(expected) < 10:
        expected.append(int(torch.cdist(pos, pos[expected]).amin(1).argmax()))
    assert nn.fps(pos, ratio=0.25, random_start=False).tolist() == expected


def test_nearest(pos):
    assert torch.equal(nn.nearest(pos[:30], pos[30:]), torch.cdist(pos[:30], pos[30:]).argmin(1))


def test_voxel_grid(pos):
    found = nn.voxel_grid(pos, 0.5, start=0.0, end=0.99)
    assert torch.equal(found, ((pos >= 0.5) * torch.tensor([1, 2, 4])).sum(1))


def test_graclus_pairs_neighbors():
    edges = to_undirected(graph().edge_index)
    partners = torch.stack([torch.arange(60), nn.graclus(edges, num_nodes=60)])
    matched = pairs(partners[:, partners[0] != partners[1]])
    assert len(matched) > 20 and set(matched) <= set(pairs(edges))


def test_dynamic_edge_conv(pos):
    net = torch.nn.Linear(6, 4).double()
    dynamic, fixed = nn.DynamicEdgeConv(net, k=4), nn.EdgeConv(net)
    edges = nn.knn_graph(pos, 4, BATCH, loop=True)
    torch.testing.assert_close(dynamic(pos, BATCH), fixed(pos, edges))


def test_schnet_s_forces_are_its_energy_s_slope(pos):
    model = nn.SchNet(16, 16, 2, 8, cutoff=0.6).double()
    atoms = torch.randint(1, 9, (40,))
    assert model(atoms, pos, BATCH).shape == (2, 1)
    assert torch.autograd.gradcheck(
        lambda pos: model(atoms, pos, BATCH), pos.requires_grad_(), fast_mode=True
    )

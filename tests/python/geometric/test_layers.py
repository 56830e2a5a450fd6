"""Each against the path that PyTorch Geometric takes with no native package, or plain torch."""

import pytest
import torch
import torch_geometric
from torch_geometric import nn
from torch_geometric.utils import sort_edge_index
from torch_sparse import SparseTensor

from support import torchscript

from .graphs import graph, pairs, papers_and_authors


def assert_same_with_gradients(module, found, expected):
    torch.testing.assert_close(found, expected)
    parameters = list(module.parameters())
    gradients = (torch.autograd.grad(each.sin().sum(), parameters) for each in (found, expected))
    torch.testing.assert_close(*gradients)


LAYERS = {
    "gcn": lambda: nn.GCNConv(8, 4),
    "gat": lambda: nn.GATConv(8, 4, heads=2),
    "sage_mean": lambda: nn.SAGEConv(8, 4),
    "sage_max": lambda: nn.SAGEConv(8, 4, aggr="max"),
    "gin": lambda: nn.GINConv(torch.nn.Linear(8, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_sparse_tensor_passes_the_messages_of_its_edges(name):
    data, layer = graph(), LAYERS[name]().double()
    x, matrix = data.x.double(), SparseTensor.from_edge_index(data.edge_index, None, (60, 60)).t()
    assert_same_with_gradients(layer, layer(x, matrix), layer(x, data.edge_index))


def test_a_scripted_layer_takes_a_sparse_tensor():
    data, layer = graph(), nn.GCNConv(8, 4)
    matrix = SparseTensor.from_edge_index(data.edge_index, None, (60, 60)).t()
    found = torchscript.script(layer)(data.x, matrix)
    torch.testing.assert_close(found, layer(data.x, data.edge_index))


@pytest.fixture
def by_both_paths(monkeypatch):
    def compare(module, call, op):
        monkeypatch.setattr(torch_geometric.backend, "use_segment_matmul", True)
        with torch.autograd.profiler.profile() as profile:
            found = call()
        assert any(op in event.name for event in profile.function_events)
        monkeypatch.setattr(torch_geometric.backend, "use_segment_matmul", False)
        assert_same_with_gradients(module, found, call())

    return compare


def test_hetero_linear(by_both_paths):
    layer, x, kinds = nn.HeteroLinear(8, 4, 3).double(), graph().x.double(), torch.randint(3, (60,))
    by_both_paths(layer, lambda: layer(x, kinds), "segment_matmul")


def test_hetero_dict_linear(by_both_paths):
    layer = nn.HeteroDictLinear(8, 4, ["paper", "author"]).double()
    features = {kind: x.double() for kind, x in papers_and_authors().x_dict.items()}
    by_both_paths(layer, lambda: torch.cat(list(layer(features).values())), "grouped_matmul")


def test_rgcn(by_both_paths):
    data, layer = graph(), nn.RGCNConv(8, 4, 3, aggr="sum").double()
    kinds = torch.randint(3, (data.num_edges,))
    by_both_paths(layer, lambda: layer(data.x.double(), data.edge_index, kinds), "segment_matmul")


def test_edges_are_sorted():
    edges = graph().edge_index
    assert list(map(tuple, sort_edge_index(edges).T.tolist())) == pairs(edges)


def test_spline_conv_blends_its_control_points():
    data, layer = graph(), nn.SplineConv(8, 4, 1, 2, aggr="add", root_weight=False).double()
    x, u = data.x.double(), torch.rand(data.num_edges, 1).double()
    sources, targets = data.edge_index
    messages = (1 - u) * (x[sources] @ layer.weight[0]) + u * (x[sources] @ layer.weight[1])
    expected = layer.bias.expand(60, 4).index_add(0, targets, messages)
    assert_same_with_gradients(layer, layer(x, data.edge_index, u), expected)


def test_node2vec_walks_on_edges_and_learns():
    edges = graph().edge_index
    model = nn.Node2Vec(edges, 8, walk_length=4, context_size=2, p=0.5, q=2.0, num_nodes=60)
    ((steps, others),) = model.loader(batch_size=60)
    assert set(pairs(steps.T)) <= set(pairs(edges))
    optimizer, before = torch.optim.Adam(model.parameters(), 0.1), model.loss(steps, others)
    for _ in range(20):
        optimizer.zero_grad()
        model.loss(steps, others).backward()
        optimizer.step()
    assert model.loss(steps, others) < before / 2

"""Each against the path that PyTorch Geometric takes with no native package, or plain torch."""

import pytest
import torch
import torch_geometric
from torch_geometric import nn
from torch_geometric.utils import index_sort, sort_edge_index, to_undirected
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
    assert torchscript.script(model).sample(torch.arange(60))[0].shape == (180, 2)
    ((steps, others),) = model.loader(batch_size=60)
    assert set(pairs(steps.T)) <= set(pairs(edges))
    optimizer, before = torch.optim.Adam(model.parameters(), 0.1), model.loss(steps, others)
    for _ in range(20):
        optimizer.zero_grad()
        model.loss(steps, others).backward()
        optimizer.step()
    assert model.loss(steps, others) < before / 2


def forms_of(layer, call):
    """Eager comes first, since PyTorch Geometric can script RGCNConv only after a call."""
    yield call(layer)
    yield call(torchscript.script(layer))
    yield call(torch.compile(layer, backend="eager"))


@pytest.mark.parametrize("aggr, reduce", [("mean", torch.mean), ("max", torch.amax)])
def test_rgcn_aggregates_each_relation_alone(aggr, reduce):
    """With so many relations, PyTorch Geometric turns to segment_matmul by itself."""
    layer = nn.RGCNConv(4, 2, 400, aggr=aggr, root_weight=False, bias=False)
    x, edges = torch.randn(4, 4), torch.tensor([[1, 2, 3], [0, 0, 0]])
    expected = reduce(x[1:3], 0) @ layer.weight[7] + x[3] @ layer.weight[9]
    for found in forms_of(layer, lambda form: form(x, edges, torch.tensor([7, 7, 9]))):
        torch.testing.assert_close(found[0], expected)


def test_each_of_many_types_gets_its_own_result():
    layer = nn.HeteroDictLinear(4, 3, list("abcdefghij"))
    features = {kind: torch.randn(2, 4) for kind in "jihgfedcba"}
    expected = {kind: layer.lins[kind](x) for kind, x in features.items()}
    for found in forms_of(layer, lambda form: form(features)):
        torch.testing.assert_close(found, expected)


def test_hetero_linear_of_no_rows():
    none = torch.empty(0, dtype=torch.int64)
    assert nn.HeteroLinear(4, 3, 2)(torch.ones(0, 4), type_vec=none).shape == (0, 3)


def test_a_sort_that_is_not_for_our_kernel():
    assert to_undirected(torch.tensor([[], []]), num_nodes=3).shape == (2, 0)
    assert index_sort(torch.tensor([2.5, -1]))[1].tolist() == [1, 0]
    assert index_sort(torch.empty(5, dtype=torch.int64, device="meta"))[1].is_meta

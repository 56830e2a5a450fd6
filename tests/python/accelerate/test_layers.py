"""Each layer that is replaced keeps its values and gradients, and gathers no features."""

import math
import typing

import pytest
import torch
from torch_geometric import nn

import opwheel

from .compare import (
    EDGES,
    FORMS,
    FUSED,
    NODES,
    SPARSE_PRODUCTS,
    WIDTH,
    assert_layer_unchanged,
    assert_unchanged,
    edges,
    features,
    in_form,
    weights,
    with_gradients,
)


def plain(x, graph, *weight):
    return x, graph, *weight


def with_first(x, graph, *weight):
    return x, x.flip(0), graph, *weight


def with_relations(x, graph):
    if isinstance(graph, torch.Tensor):
        return x, graph, torch.arange(EDGES) % 3
    return x, graph.set_value(torch.arange(EDGES) % 3, layout="coo")


W, INDICES = WIDTH, FORMS[:3]
# How to make it, how to call it, whether it takes weights, and the forms of its graph.
LAYERS = {
    "APPNP": (lambda: nn.APPNP(2, 0.1, dropout=0.3), plain, True, FORMS[:4]),
    "ARMAConv": (lambda: nn.ARMAConv(W, 4, 2, 2), plain, True, FORMS[:4]),
    "ChebConv": (lambda: nn.ChebConv(W, 4, 3), plain, True, INDICES),
    "ClusterGCNConv": (lambda: nn.ClusterGCNConv(W, 4, 0.5), plain, False, INDICES),
    "GATConv": (lambda: nn.GATConv(W, 5, 3, dropout=0.4), plain, False, FORMS),
    "GATv2Conv": (lambda: nn.GATv2Conv(W, 5, 3, dropout=0.4), plain, False, FORMS),
    "GCN2Conv": (lambda: nn.GCN2Conv(W, 0.1), with_first, True, FORMS[:4]),
    "GCNConv": (lambda: nn.GCNConv(W, 4), plain, True, FORMS),
    "GINConv": (lambda: nn.GINConv(torch.nn.Linear(W, 4), train_eps=True), plain, False, FORMS),
    "GatedGraphConv": (lambda: nn.GatedGraphConv(W, 2), plain, True, FORMS),
    "GraphConv": (lambda: nn.GraphConv(W, 4), plain, True, FORMS),
    "GravNetConv": (lambda: nn.GravNetConv(W, 4, 2, 3, 3), lambda x, _: [x], False, ()),
    "LGConv": (lambda: nn.LGConv(), plain, True, FORMS[:4]),
    "LabelPropagation": (lambda: nn.LabelPropagation(2, 0.5), plain, False, ()),
    "MFConv": (lambda: nn.MFConv(W, 4), plain, False, FORMS[:4]),
    "MixHopConv": (lambda: nn.MixHopConv(W, 4), plain, True, FORMS[:4]),
    "PDNConv": (
        lambda: nn.PDNConv(W, 4, 2, 3),
        lambda x, graph: (x, graph, weights(2)),
        False,
        INDICES,
    ),
    "RGCNConv": (lambda: nn.RGCNConv(W, 4, 3), with_relations, False, FORMS[:4]),
    "SAGEConv": (lambda: nn.SAGEConv(W, 4), plain, False, FORMS),
    "SGConv": (lambda: nn.SGConv(W, 4, 2), plain, True, FORMS[:4]),
    "SSGConv": (lambda: nn.SSGConv(W, 4, 0.1, 2), plain, True, FORMS[:4]),
    "SignedConv": (
        lambda: nn.SignedConv(W, 4, True),
        lambda x, graph: (x, graph, graph),
        False,
        FORMS,
    ),
    "SimpleConv": (lambda: nn.SimpleConv(), plain, True, FORMS),
    "SparseLinear": (
        lambda: nn.models.linkx.SparseLinear(NODES, 4),
        lambda _, *graph: graph,
        True,
        FORMS,
    ),
    "TAGConv": (lambda: nn.TAGConv(W, 4, 2), plain, True, FORMS[:4]),
    "TransformerConv": (lambda: nn.TransformerConv(W, 5, 3, dropout=0.4), plain, False, FORMS),
    "WLConvContinuous": (lambda: nn.WLConvContinuous(), plain, True, FORMS[:4]),
    "PANConv": (lambda: nn.PANConv(W, 4, 2), plain, False, ()),
}


def assert_fused(reached):
    assert reached & (FUSED | SPARSE_PRODUCTS)


@pytest.mark.completeness
def test_every_layer_that_is_replaced_is_compared():
    names = [x.rpartition(".") for x in opwheel.accelerated() if x.startswith("torch_geometric.nn")]
    # That one inherits GATConv's message, and never calls it.
    assert {name for _, _, name in names if name[0].isupper()} - {"FusedGATConv"} == set(LAYERS)


@pytest.mark.parametrize("name, form", [(x, form) for x in LAYERS for form in LAYERS[x][3]])
def test_in_each_form(name, form):
    make, arguments, takes_weights, _ = LAYERS[name]
    graph = in_form(form, edges())
    for weight in [[], [weights()]] if takes_weights and form in INDICES else [[]]:
        assert_fused(assert_layer_unchanged(make(), *arguments(features(), graph, *weight)))


@pytest.mark.parametrize("form", INDICES)
def test_label_propagation_which_has_no_gradient(form):
    layer, labels = LAYERS["LabelPropagation"][0](), torch.randint(3, (NODES,))
    graph = in_form(form, edges())
    assert_fused(assert_unchanged(lambda: layer(labels, graph)))


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "LabelPropagation"])
def test_second_derivatives(name):
    make, arguments, takes_weights, _ = LAYERS[name]
    given = arguments(features(), edges(), *[weights()] * takes_weights)
    # A product of two sparse matrices has no second derivative.
    assert_fused(assert_layer_unchanged(make(), *given, order=1 if name == "PANConv" else 2))


BIPARTITE = {
    "sage": lambda **options: nn.SAGEConv((W, 3), 4, **options),
    "graph": lambda **options: nn.GraphConv((W, 3), 4, **options),
    "gat": lambda **options: nn.GATConv((W, 3), 4, 2, add_self_loops=False, **options),
    "gatv2": lambda **options: nn.GATv2Conv((W, 3), 4, 2, add_self_loops=False, **options),
    "transformer": lambda **options: nn.TransformerConv((W, 3), 4, 2, **options),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("aggr", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("name", BIPARTITE)
def test_each_reduction_between_two_sets_of_nodes(name, aggr, form):
    graph = in_form(form, edges(NODES, 9), NODES, 9)
    weight = [weights()] if name == "graph" and form in INDICES else []
    given = (features(), features(9, 3)), graph, *weight
    order = 2 if form == "tensor" else 1
    assert_fused(assert_layer_unchanged(BIPARTITE[name](aggr=aggr), *given, order=order))


@pytest.mark.parametrize("name", ["sage", "graph", "gat"])
def test_the_count_of_targets_by_size_alone(name):
    given = (features(), None), edges(NODES, 9)
    assert_fused(assert_layer_unchanged(BIPARTITE[name](), *given, size=(NODES, 11)))


@pytest.mark.parametrize("kind", [nn.SAGEConv, nn.GCNConv, nn.GATv2Conv, nn.TransformerConv])
@pytest.mark.parametrize("form", INDICES)
def test_against_the_flow(kind, form):
    layer = kind(W, 4, flow="target_to_source")
    assert_fused(assert_layer_unchanged(layer, features(), in_form(form, edges())))


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_a_batch_of_signals_on_one_graph(aggr):
    x = features(3, NODES, W)
    assert_fused(assert_layer_unchanged(nn.GraphConv(W, 4, aggr), x, edges(), weights()))


@pytest.mark.parametrize("aggr", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("form", FORMS)
def test_nan_and_infinity(aggr, form):
    x = features().detach()
    x[0, 0], x[1, 1], x[2, 2], x[:, 3], x[:, 4] = math.nan, math.inf, -math.inf, math.inf, -math.inf
    layer, graph = nn.SimpleConv(aggr), in_form(form, edges())

    def work():
        out = layer(x.requires_grad_(), graph)
        return out, torch.autograd.grad(out, x, torch.randn_like(out))

    assert_unchanged(work)


@pytest.mark.parametrize("kind", [nn.GATConv, nn.GATv2Conv, nn.TransformerConv])
@pytest.mark.parametrize("edge_dim", [None, 2])
def test_attention_weights_and_edge_features(kind, edge_dim):
    layer = kind(W, 4, 2, concat=False, dropout=0.3, edge_dim=edge_dim)
    given = features(), edges(), edge_dim and weights(edge_dim)
    assert "edge_softmax" in assert_layer_unchanged(layer, *given, return_attention_weights=True)


@pytest.mark.parametrize("kind", [nn.SAGEConv, nn.GCNConv, nn.GATv2Conv, nn.TransformerConv])
@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges(kind, nodes):
    assert_layer_unchanged(kind(W, 4), features(nodes), torch.zeros(2, 0, dtype=torch.int64))


def test_light_gcn():
    model, graph = nn.LightGCN(NODES, 4, 3).double(), edges()
    assert_fused(assert_unchanged(with_gradients(lambda: model(graph), model.parameters())))


def test_to_hetero(monkeypatch):
    # PyTorch Geometric 2.6 takes these from a module of torch that no longer has them.
    for name in "List", "Dict":
        monkeypatch.setattr(torch.fx._symbolic_trace, name, getattr(typing, name), raising=False)
    kinds = ("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a")
    model = nn.to_hetero(nn.GraphSAGE(W, 5, 2), (["a", "b"], list(kinds)))
    sizes = dict(a=NODES, b=9)
    graphs = {kind: edges(sizes[kind[0]], sizes[kind[2]]) for kind in kinds}
    assert_fused(assert_layer_unchanged(model, {x: features(n) for x, n in sizes.items()}, graphs))


OTHERS = {
    "EdgeConv": (lambda: nn.EdgeConv(torch.nn.Linear(2 * W, 4)), {"_edge_extreme"}),
    "GENConv": (lambda: nn.GENConv(W, W), {"edge_softmax", "scatter_sum"}),
    "SAGEConv": (
        lambda: nn.SAGEConv(W, 4, ["mean", "min", "std"]),
        {"scatter_sum", "_edge_extreme"},
    ),
    "ResGatedGraphConv": (lambda: nn.ResGatedGraphConv(W, 4), {"scatter_sum"}),
}


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("form", INDICES[:2])
def test_other_layers_reach_our_gathers_and_reductions(name, form):
    make, ops = OTHERS[name]
    reached = assert_layer_unchanged(make(), features(), in_form(form, edges()), order=2)
    assert reached >= {"_gather", *ops}


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv"])
def test_no_tensor_has_the_size_of_edges_by_features(name):
    nodes, count, width = 50, 20_000, 32
    layer = getattr(nn, name)(width, width)
    x, graph = torch.randn(nodes, width, requires_grad=True), torch.randint(nodes, (2, count))
    with torch.profiler.profile(profile_memory=True) as profile:
        layer(x, graph).sum().backward()
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < count * width

"""What a program does around its layers works as it did."""

import copy
import io
import math
import pickle
from typing import Optional
from unittest import mock

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from torch_geometric import nn
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import scatter, softmax

import opwheel
from opwheel._accelerate.geometric import operands
from support import torchscript

from .compare import (
    EDGES,
    FUSED,
    NODES,
    WIDTH,
    assert_layer_unchanged,
    assert_unchanged,
    edges,
    features,
    from_size,
    in_form,
    observed,
    weights,
    with_gradients,
)

W = WIDTH
KINDS = pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GCNConv(W, 4),
        lambda: nn.SAGEConv(W, 4, "max"),
        lambda: nn.GATConv(W, 4, 2),
        lambda: nn.GATv2Conv(W, 4, 2),
        lambda: nn.TransformerConv(W, 4, 2),
    ],
    ids=["gcn", "sage_max", "gat", "gatv2", "transformer"],
)
SEEN = []


class Own(nn.MessagePassing):
    def forward(self, x, edge_index, norm):
        return self.propagate(edge_index, x=x, norm=norm)


def own_layer(message):
    message.__name__ = "message"
    return type(f"Own{id(message)}", (Own,), dict(message=message, __module__=__name__))()


def in_steps(self, x_j, norm):
    """With a docstring."""
    if norm is not None:
        x_j = x_j * norm[:, None]
    return x_j


def in_place(self, x_j, norm):
    x_j *= norm.view(-1, 1)
    return x_j


def recorded(self, x_j, norm):
    SEEN.append(x_j.shape)
    return x_j


def hopeful(self, x_j, norm):
    try:
        return x_j + 1
    except:  # noqa: E722
        return x_j


@pytest.mark.parametrize(
    "message, is_fused",
    [
        (lambda self, x_j, norm: norm.view(-1, 1) * x_j, True),
        (lambda self, norm, x_j: x_j * norm.unsqueeze(1), True),
        (lambda self, x_j, norm: x_j, True),
        (in_steps, True),
        (lambda self, x_j, norm: x_j * 2, False),
        (lambda self, x_j, norm: x_j * x_j, False),
        (lambda self, x_j, norm: x_j * norm.view(-1, 1) * norm.view(-1, 1), False),
        (lambda self, x_j, norm: x_j.relu(), False),
        (lambda self, x_j, norm: x_j if norm[0] else -x_j, False),
        (lambda self, x_i, norm: x_i, False),
        (lambda self, x_j, norm: norm.view(-1, 1), False),
        (lambda self, x_j, norm: x_j * norm.view(-1, 1, 1).view(1, -1, 1), False),
        (lambda self, x_j, index, norm: x_j * index.view(-1, 1), False),
        (in_place, False),
        (recorded, False),
        (hopeful, False),
    ],
)
def test_a_users_own_message(message, is_fused):
    reached = assert_layer_unchanged(own_layer(message), features(), edges(), weights())
    assert bool(reached & FUSED) == is_fused


def test_a_weight_for_each_feature():
    layer = own_layer(lambda self, x_j, norm: x_j * norm)
    assert not assert_layer_unchanged(layer, features(), edges(), weights(W)) & FUSED


class OwnMessage(nn.SAGEConv):
    def message(self, x_j):
        return x_j.tanh()


class OwnAggregate(nn.SAGEConv):
    def aggregate(self, inputs, index, ptr=None, dim_size=None):
        return super().aggregate(inputs.tanh(), index, ptr, dim_size)


class OwnUpdate(nn.SAGEConv):
    def update(self, inputs):
        return inputs.tanh()


class UpdateWithMore(nn.SAGEConv):
    def update(self, inputs, size_i: Optional[int]):
        return inputs * size_i


class OwnPropagate(nn.SAGEConv):
    def propagate(self, edge_index, size=None, **named):
        return super().propagate(edge_index.flip(0), size=size, **named) + 1


class OwnGather(nn.SAGEConv):
    def _index_select(self, src, index):
        return src[index].tanh()


class OwnScores(nn.GATv2Conv):
    def edge_update(self, x_j, x_i, edge_attr, index, ptr, dim_size):
        return (x_j * x_i).sum(-1).sigmoid()


class Halved(nn.aggr.SumAggregation):
    def forward(self, x, index=None, ptr=None, dim_size=None, dim=-2):
        return super().forward(x, index, ptr, dim_size, dim) / 2


@pytest.mark.parametrize(
    "kind",
    [OwnMessage, OwnAggregate, OwnUpdate, UpdateWithMore, OwnPropagate, OwnGather, OwnScores],
)
def test_a_subclass(kind):
    assert_layer_unchanged(kind(W, 4), features(), edges())


class General(nn.MessagePassing):
    """With this method, it gets no `propagate` written for it."""

    def propagate(self, edge_index, size=None, **named):
        return super().propagate(edge_index, size=size, **named)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("is_pair", [False, True])
def test_the_general_propagate(flow, is_pair):
    layer, graph, x = General("mean", flow=flow), edges(), [features(), features()]
    work = with_gradients(lambda: layer.propagate(graph, x=x if is_pair else x[0]), x)
    assert bool(assert_unchanged(work) & FUSED) == (flow == "source_to_target" or not is_pair)


def test_an_aggregation_of_its_own():
    assert_layer_unchanged(nn.SAGEConv(W, 4, Halved()), features(), edges())


@pytest.mark.parametrize("name", ["message", "aggregate", "update", "aggr_module.forward"])
@pytest.mark.parametrize("of_class", [False, True])
def test_a_method_that_is_replaced_later(name, of_class, monkeypatch):
    layer = nn.SAGEConv(W, 4)
    *path, method = name.split(".")
    owner = layer.get_submodule("".join(path))
    owner = type(owner) if of_class else owner
    before = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *given, **named: before(*given, **named).tanh())
    assert_layer_unchanged(layer, features(), edges())


@KINDS
@pytest.mark.parametrize("step", ["propagate", "message", "aggregate", "edge_update", "module"])
@pytest.mark.parametrize("when", ["_pre", ""])
def test_hooks_see_the_same_calls(make, step, when):
    layer, x, graph = make().double(), features(), edges()

    def work():
        calls = []

        def hook(module, given, *result):
            calls.append(1)
            return result[0].tanh() if result else None

        owner, prefix = (layer.aggr_module, "") if step == "module" else (layer, f"_{step}")
        with getattr(owner, f"register{prefix}_forward{when}_hook")(hook):
            return layer(x, graph), calls

    assert_unchanged(work)


def test_a_hook_on_every_module():
    layer, x, graph = nn.SAGEConv(W, 4).double(), features(), edges()
    with torch.nn.modules.module.register_module_forward_hook(lambda _, __, out: out.tanh()):
        assert_unchanged(lambda: layer(x, graph))


@KINDS
def test_an_explanation_and_the_calls_after_it(make):
    layer, x, graph = make(), features().detach().float(), edges()
    task = dict(mode="regression", task_level="node", return_type="raw")
    explainer = Explainer(layer, GNNExplainer(3), "model", task, "attributes", "object")
    assert_unchanged(lambda: explainer(x, graph, index=2).edge_mask, rtol=1e-4, atol=1e-5)
    assert assert_layer_unchanged(layer, features(), graph) & FUSED


def test_decomposed_layers():
    layer = nn.GCNConv(W, 4, decomposed_layers=2)
    assert_layer_unchanged(layer, features(), edges())


def test_ties_where_an_aggregation_is_deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        layer = nn.SAGEConv(W, 4, "max")
        for form in "tensor", "sorted EdgeIndex":
            assert_layer_unchanged(layer, features(), in_form(form, edges()))
    finally:
        torch.use_deterministic_algorithms(False)


def assert_as_eager(convert, make):
    """What records a call has none of our ops in it."""
    layer, x, graph = make().double(), features(), edges()
    leaves = [x, *layer.parameters()]
    expected, _ = observed(with_gradients(lambda: layer(x, graph), leaves), math.inf)
    with from_size(0):
        converted = convert(layer, x, graph)
    found, reached = observed(with_gradients(lambda: converted(x, graph), leaves), 0)
    torch.testing.assert_close(found, expected)
    return reached


class Scores(nn.GATv2Conv):
    """PyTorch Geometric 2.8 cannot script its own `forward`."""

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        heads = self.lin_l(x).view(-1, self.heads, self.out_channels)
        # edge_updater_type: (x: PairTensor, edge_attr: OptTensor)
        alpha = self.edge_updater(edge_index, x=(heads, heads), edge_attr=None)
        # propagate_type: (x: PairTensor, alpha: Tensor)
        return self.propagate(edge_index, x=(heads, heads), alpha=alpha)


@pytest.mark.parametrize("kind", [nn.GCNConv, nn.SAGEConv, Scores, nn.TransformerConv])
def test_torchscript(kind):
    class Model(torch.nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def forward(self, x, graph):
            return self.layer(x, graph)

    assert not assert_as_eager(
        lambda layer, *_: torchscript.script(Model(layer)), lambda: kind(W, 4)
    )


def test_a_scripted_function():
    def pooled(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        return scatter(x * softmax(x, index), index, reduce="mean")

    x, index = features(), torch.arange(NODES) % 3
    found, reached = observed(lambda: torchscript.script(pooled)(x, index), 0)
    torch.testing.assert_close(found, pooled(x, index))
    assert not reached


@KINDS
def test_a_trace(make):
    assert not assert_as_eager(lambda layer, *given: torch.jit.trace(layer, given), make)


@KINDS
def test_torch_compile(make):
    torch._dynamo.reset()
    assert not assert_as_eager(lambda layer, *_: torch.compile(layer, backend="aot_eager"), make)


def test_torch_compile_still_makes_one_graph():
    def whole(layer, *_):
        return torch.compile(layer, backend="aot_eager", fullgraph=True)

    torch._dynamo.reset()
    assert not assert_as_eager(whole, lambda: nn.GATv2Conv(W, 4, 2, add_self_loops=False))


@KINDS
def test_torch_func(make):
    layer, x, graph = make().double(), features().detach(), edges()

    def call(x):
        return layer(x, graph).sin()

    def work():
        mapped = torch.vmap(torch.func.grad(lambda x: call(x).sum()))(torch.stack([x, -x]))
        return mapped, torch.func.jvp(call, (x,), (x.flip(0),))

    assert not assert_unchanged(work)


@KINDS
def test_a_batch_of_gradients(make):
    layer, x, graph = make().double(), features(), edges()
    jacobian = torch.autograd.functional.jacobian
    assert assert_unchanged(lambda: jacobian(lambda x: layer(x, graph), x, vectorize=True)) & FUSED


@KINDS
def test_a_gradient_that_has_a_tangent(make):
    layer, x, graph = make().double(), features(), edges()

    def work():
        out = layer(x, graph)
        with forward_ad.dual_level():
            grad = forward_ad.make_dual(torch.randn_like(out), torch.randn_like(out))
            return tuple(forward_ad.unpack_dual(torch.autograd.grad(out, x, grad)[0]))

    assert assert_unchanged(work) & FUSED


@KINDS
@pytest.mark.stable_binding
def test_a_compiled_backward_pass_after_an_eager_forward(make):
    layer, start, graph = make().double(), features(), edges()

    def work():
        x = start.detach().requires_grad_()
        loss = layer(x, graph).sin().sum()
        torch._dynamo.reset()
        with torch._dynamo.config.patch(compiled_autograd=True):
            torch.compile(lambda: loss.backward(), backend="aot_eager")()
        return x.grad

    assert assert_unchanged(work) & FUSED


@KINDS
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(make, reentrant):
    layer, graph, start = make().double(), edges(), features()

    def work():
        x = start.detach().requires_grad_()
        checkpoint(layer, x, graph, use_reentrant=reentrant).sin().sum().backward()
        return x.grad

    assert assert_unchanged(work) & FUSED


@KINDS
@pytest.mark.parametrize("form", ["tensor", "EdgeIndex"])
def test_autocast(make, form):
    layer, x, graph = make(), features().detach().float(), in_form(form, edges())
    with torch.autocast("cpu", torch.bfloat16):
        assert_unchanged(lambda: layer(x, graph))


@KINDS
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(make, mode):
    layer, x, graph = make().double(), features(), edges()
    assert assert_unchanged(mode()(lambda: layer(x, graph))) & FUSED


@KINDS
def test_a_pickle_does_not_name_us(make):
    layer = make()
    # This leaves a bound method in the layer.
    layer.explain, layer.explain = True, False
    stored = pickle.dumps(layer)
    assert b"opwheel" not in stored
    file = io.BytesIO()
    torch.save(layer, file)
    file.seek(0)
    for twin in pickle.loads(stored), copy.deepcopy(layer), torch.load(file, weights_only=False):
        assert assert_layer_unchanged(twin, features(), edges()) & FUSED


@KINDS
def test_an_edit_of_edge_index_counts_at_once(make):
    layer, x, start = make().double(), features(), edges()

    def work():
        graph = start.clone()
        first = layer(x, graph)
        graph.numpy()[1, :20] = 0
        return first, layer(x, graph)

    assert assert_unchanged(work) & FUSED


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_a_residual_that_is_added_in_place(aggr):
    layer, start, graph, weight = nn.SimpleConv(aggr), features(), edges(), weights()

    def call():
        x = start * 1
        x += layer(x, graph, weight)
        return x

    assert assert_unchanged(with_gradients(call, [start, weight])) & FUSED


def test_learned_weights_that_change_after_the_call():
    layer, x, graph, start = nn.SimpleConv("max"), features().detach(), edges(), weights()

    def call():
        weight = start * 1
        return layer(x, graph, weight), weight.mul_(2)

    assert assert_unchanged(with_gradients(call, [start])) & FUSED


def test_a_pair_in_a_list():
    layer, x, graph = nn.SimpleConv(), [features(), features()], edges()
    with mock.patch.dict(operands.LEAST, product=(EDGES * W, 4)), torch.profiler.profile() as run:
        layer(x, graph)
    assert "opwheel::edge_sum" in {event.name for event in run.events()}


def test_weights_that_are_computed_from_the_features():
    layer, x, graph = nn.SimpleConv("max"), features(), edges()
    work = with_gradients(lambda: layer(x, graph, x[graph[1], 0].exp()), [x], order=2)
    assert assert_unchanged(work) & FUSED


@pytest.mark.parametrize("make", [lambda: nn.SAGEConv(W, 4), lambda: nn.TransformerConv(W, 4)])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda graph: graph + torch.tensor([[NODES], [0]]),
        lambda graph: graph + torch.tensor([[0], [NODES]]),
        lambda graph: -graph,
        lambda graph: graph.double(),
        lambda graph: graph[:1],
        lambda graph: graph.repeat(2, 1),
        lambda graph: graph[0],
        lambda graph: graph.tolist(),
    ],
)
def test_bad_input_gets_the_same_error(make, spoil):
    layer, x, graph, errors = make().double(), features(), spoil(edges()), []
    for least in math.inf, 0:
        with from_size(least), pytest.raises((ValueError, IndexError, RuntimeError)) as raised:
            layer(x, graph)
        errors.append(repr(raised.value))
    assert errors[0] == errors[1]


@KINDS
def test_another_device_is_left_alone(make):
    layer = make().to("meta")
    layer.add_self_loops = False
    given = torch.ones(NODES, W, device="meta"), edges().to("meta")
    assert not assert_unchanged(lambda: layer(*given).shape)


def test_a_users_layer_is_listed():
    listed = opwheel.accelerated()
    assert f"{__name__}.OwnUpdate" in listed
    assert not {f"{__name__}.{x}" for x in ("OwnMessage", "OwnAggregate", "UpdateWithMore")} & set(
        listed
    )

"""Whole models give on the GPU what they give on the CPU."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_geometric import nn
from torch_sparse import SparseTensor

from python.compile.models import DetectionHead, Gnn, PointNet, exported
from python.geometric.graphs import graph

each_model = pytest.mark.parametrize("kind", [Gnn, DetectionHead, PointNet])


def on_gpu(values):
    return tree_map_only(torch.Tensor, lambda each: each.cuda(), values)


def outcome(model, inputs):
    """The results, and the gradients of the parameters."""
    results = tree_leaves(model(*inputs))
    losses = [each.sin().sum() for each in results if each.requires_grad]
    return [each.cpu() for each in (*results, *torch.autograd.grad(losses, [*model.parameters()]))]


def assert_as_on_cpu(model, inputs, change=lambda moved: moved):
    expected, moved = outcome(model, inputs), change(copy.deepcopy(model).cuda())
    # A graph of the compiler's is recorded at the second call, and replayed at the third.
    for _ in range(3):
        torch.testing.assert_close(outcome(moved, on_gpu(inputs)), expected, rtol=1e-4, atol=1e-4)


@each_model
def test_eager(kind):
    assert_as_on_cpu(kind(), kind.inputs(23))


@each_model
def test_inductor(kind):
    assert_as_on_cpu(kind(), kind.inputs(23), lambda moved: torch.compile(moved, fullgraph=True))


@each_model
def test_with_the_compiler_s_cuda_graphs(kind):
    assert_as_on_cpu(kind(), kind.inputs(23), lambda x: torch.compile(x, mode="reduce-overhead"))


@each_model
def test_a_program_from_the_cpu_moves_to_the_gpu(kind):
    from torch.export.passes import move_to_device_pass

    model, inputs = kind(), kind.inputs(37)
    expected = model(*inputs)
    found = move_to_device_pass(exported(model), "cuda").module()(*on_gpu(inputs))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, check_device=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    model, inputs = Gnn().cuda(), on_gpu(Gnn.inputs(23))
    with torch.autocast("cuda", dtype):
        found = model(*inputs)
    assert found[0].dtype == dtype
    bound = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(found, model(*inputs), rtol=bound, atol=bound, check_dtype=False)


class Passing(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, edges):
        return self.layer(x, SparseTensor.from_edge_index(edges, None, (len(x), len(x))).t())


GEOMETRIC = {
    "gcn": lambda: Passing(nn.GCNConv(8, 4)),
    "gat": lambda: Passing(nn.GATConv(8, 4, heads=2)),
    "sage_max": lambda: Passing(nn.SAGEConv(8, 4, aggr="max")),
    "edge_conv": lambda: nn.EdgeConv(torch.nn.Linear(16, 4)),
    "softmax_aggregation": lambda: nn.GENConv(8, 4, norm=None),
}


@pytest.mark.parametrize("name", GEOMETRIC)
def test_a_layer_of_pytorch_geometric(name):
    data = graph()
    assert_as_on_cpu(GEOMETRIC[name](), (data.x, data.edge_index))


def test_a_layer_that_searches_for_its_edges():
    assert_as_on_cpu(nn.DynamicEdgeConv(torch.nn.Linear(16, 4), 5), (graph().x,))


def test_a_layer_for_each_kind_of_node():
    assert_as_on_cpu(nn.HeteroLinear(8, 4, 3), (graph().x, torch.randint(3, (60,))))

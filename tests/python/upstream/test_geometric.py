"""PyTorch Geometric on opwheel.compat, and on the real torch_scatter."""

import json

import pytest

from support.processes import UPSTREAM_PACKAGES, output_of, run_python

# On a CPU it calls torch_scatter only where the edges are sorted, hence the CSR matrix.
TRAINING = """
import json, torch, opwheel
stood_in = opwheel.compat.install() if {stand_in} else []
import torch_geometric
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GAT
from torch_geometric.utils import to_torch_csr_tensor

graph = KarateClub()[0]
adjacency = to_torch_csr_tensor(graph.edge_index)
torch.manual_seed(0)
model = GAT(34, 16, 2, 4, heads=4, add_self_loops=False)
optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), []
with torch.autograd.profiler.profile() as profile:
    for step in range(100):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(graph.x, adjacency), graph.y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
namespaces = sorted({event.name.split("::")[0] for event in profile.function_events})
print(json.dumps([torch_geometric.typing.WITH_TORCH_SCATTER, stood_in, namespaces, losses]))
"""


def train(real):
    hidden = [package for package in UPSTREAM_PACKAGES if package not in real]
    result = run_python(TRAINING.replace("{stand_in}", str(not real)), hidden)
    has_scatter, stood_in, namespaces, losses = json.loads(output_of(result))
    assert has_scatter
    assert set(stood_in) == (set() if real else set(hidden) - {"torchvision"})
    assert {"opwheel", "torch_scatter"} & set(namespaces) == {
        "torch_scatter" if real else "opwheel"
    }
    return losses


def test_gat_trains_to_the_same_losses():
    ours, theirs = train(real=[]), train(real=["torch_scatter"])
    assert theirs[-1] < theirs[0] / 5
    assert ours == pytest.approx(theirs, rel=1e-4)


HESSIANS = """
import json, torch, opwheel
if {stand_in}:
    opwheel.compat.install()
from torch_geometric.nn import aggr
from torch_geometric.typing import WITH_TORCH_SCATTER

torch.manual_seed(0)
x, ptr = torch.randn(6, 2).double(), torch.tensor([0, 2, 2, 6])
layers = aggr.SumAggregation(), aggr.MeanAggregation(), aggr.SoftmaxAggregation()
found = [torch.func.jacrev(lambda x: layer(x, ptr=ptr))(x) for layer in layers]
# torch's own op for pointers has no forward mode.
groups = dict(ptr=ptr) if WITH_TORCH_SCATTER else dict(index=torch.tensor([0, 0, 2, 2, 2, 2]))
found += [torch.func.hessian(lambda x: layer(x, **groups).sin().sum())(x) for layer in layers]
print(json.dumps([WITH_TORCH_SCATTER, torch.cat([each.flatten() for each in found]).tolist()]))
"""


def test_torch_func_gives_what_it_gives_without_any_native_package():
    ours, plain = (
        json.loads(output_of(run_python(HESSIANS.format(stand_in=each), UPSTREAM_PACKAGES)))
        for each in (True, False)
    )
    assert (ours[0], plain[0]) == (True, False)
    assert ours[1] == pytest.approx(plain[1], abs=1e-12)


def test_installing_too_late_warns():
    result = run_python("import torch_geometric, opwheel; opwheel.compat.install()")
    assert "torch_geometric is already imported" in result.stderr


# In float32, since pyg-lib's softmax takes nothing else.
ACCELERATED = """
import torch, opwheel
from torch_geometric import nn
from torch_sparse import SparseTensor

torch.manual_seed(0)
x, edges = torch.randint(3, (500, 16)).float().requires_grad_(), torch.randint(500, (2, 20_000))
matrix = SparseTensor.from_edge_index(edges, None, (500, 500))
learned = matrix.set_value(torch.rand(20_000).requires_grad_(), layout="coo")
layers = [nn.SimpleConv(how) for how in ("sum", "mean", "min", "max")]
layers += [kind(16, 8, 2) for kind in (nn.GATConv, nn.GATv2Conv, nn.TransformerConv)]

def results():
    for graph in edges, matrix, learned:
        for layer in layers:
            with torch.autograd.profiler.profile() as profile:
                out = layer(x, graph)
            is_ours = any(event.name.startswith("opwheel::") for event in profile.function_events)
            leaves, grad = (x, learned.storage.value()), torch.ones_like(out).cumsum(0).sin()
            yield is_ours, [out, *torch.autograd.grad(out, leaves, grad, allow_unused=True)]

before = list(results())
opwheel.accelerate()
for (was_ours, expected), (is_ours, found) in zip(before, results()):
    assert is_ours and not was_ours
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
print(len(before))
"""


def test_accelerate_keeps_the_results_of_the_real_packages():
    assert output_of(run_python(ACCELERATED, hidden=[])) == "21"

"""PyTorch Geometric's layers export with their values, at any size."""

import pytest
import torch
from torch_geometric import nn
from torch_geometric.utils import scatter

from support.exporting import assert_exports, each_exporter

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")
each_form = pytest.mark.parametrize("native", [False, True], ids=["standard", "native"])


def graph(n):
    return torch.randn(n, 4) - 2, torch.randint(n, (2, 3 * n))


class Using(torch.nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, *given):
        return self.call(self.layer, *given)


LAYERS = dict(
    gcn=lambda: nn.GCNConv(4, 4, add_self_loops=False),
    sage=lambda: nn.SAGEConv(4, 4),
    sage_max=lambda: nn.SAGEConv(4, 4, aggr="max"),
    edge_conv=lambda: nn.EdgeConv(torch.nn.Linear(8, 4)),
    gat=lambda: nn.GATv2Conv(4, 4, heads=2, add_self_loops=False),
)


@each_exporter
@each_form
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name, native, dynamo):
    model = Using(LAYERS[name](), lambda layer, *given: layer(*given)).eval()
    exported = assert_exports(model, graph(9), [graph(40)], dynamo, native=native)
    assert bool(exported.ours) == native == ("ScatterElements" not in exported.operators)


@pytest.mark.parametrize("native, dynamo", [(False, False), (True, False), (True, True)])
def test_extremes_are_its_own(native, dynamo):
    def model(x, index):
        ways = [(x, 0), (x[:, 0], 0), (x.t(), -1), (x.nan_to_num(0, 0, 0).long(), 0)]
        return [scatter(src, index, dim, None, how) for src, dim in ways for how in ("max", "min")]

    odd = torch.tensor([torch.nan, 1, 1, torch.nan, -torch.inf, torch.inf, -3, -5, 2])
    other = torch.stack([odd, -odd], 1), torch.tensor([0, 0, 1, 1, 2, 3, 5, 5, 7])
    assert_exports(model, (torch.randn(5, 2), torch.arange(5) // 2), [other], dynamo, native=native)


def clouds(count):
    return torch.rand(30 * count, 3), torch.arange(30 * count) // 30


@pytest.mark.parametrize("native, dynamo", [(False, False), (True, False), (True, True)])
def test_the_count_of_clouds_stays_dynamic(native, dynamo):
    def model(pos, batch):
        kept = nn.fps(pos, batch, 0.5, random_start=False)
        centre, near = nn.knn(pos, pos[kept], 4, batch, batch[kept])
        pooled = scatter(pos[near] - 2, centre, 0, kept.size(0), "max")
        return nn.global_max_pool(pooled, batch[kept])

    assert_exports(model, clouds(2), [clouds(5), clouds(1)], dynamo, native=native)

"""A trace made at one size and count of clouds or nodes is right at another."""

import pytest
import torch

from opwheel import ops
from support.torchscript import trace

CALLS = {
    "knn_graph": lambda x, batch, row, col: ops.knn_graph(x, 2, batch),
    "radius_graph": lambda x, batch, row, col: ops.radius_graph(x, 0.5, batch),
    "nearest": lambda x, batch, row, col: ops.nearest(x, x[::2], batch, batch[::2]),
    "fps": lambda x, batch, row, col: ops.fps(x, batch, 0.5),
    "fps by ptr": lambda x, batch, row, col: ops.fps(x, ptr=[0, 3, x.size(0)]),
    "fps by count": lambda x, batch, row, col: ops.fps(x, count=x.size(0) // 2),
    "graclus": lambda x, batch, row, col: ops.graclus_cluster(row, col),
    "graclus by size": lambda x, batch, row, col: ops.graclus_cluster(row, col, col, x.size(0)),
    "random_walk": lambda x, batch, row, col: ops.random_walk(row, col, batch, 3),
    "random_walk by size": lambda x, batch, row, col: ops.random_walk(
        row, col, batch, 3, num_nodes=x.size(0)
    ),
}


def inputs(count):
    return torch.rand(count, 2), torch.arange(count) // 4, *torch.randint(count, (2, 3 * count))


@pytest.mark.filterwarnings("ignore::torch.jit._trace.TracerWarning")
@pytest.mark.parametrize("name", CALLS)
def test_trace_follows_other_sizes(name):
    traced = trace(CALLS[name], inputs(8), check_trace=False)
    for arguments in inputs(4), inputs(24):
        results = []
        for function in traced, CALLS[name]:
            torch.manual_seed(1)
            results.append(function(*arguments))
        assert torch.equal(*results)

"""ONNX exports of models on the real packages, whose Python counts groups and clouds."""

from support.processes import output_of, run_python

EXPORT = """
import io, warnings
import torch, opwheel
from torch_cluster import fps, knn_graph, nearest, radius_graph
from torch_geometric.nn import MeanAggregation, global_add_pool
from torch_scatter import scatter, scatter_softmax, scatter_sum
from torch_sparse import SparseTensor

warnings.simplefilter("ignore")

class Model(torch.nn.Module):
    def forward(self, x, batch):
        return (
            knn_graph(x, 1, batch).T,
            nearest(x + 2, x * 1, batch, batch),
            radius_graph(x, 4.0, batch).T,
            fps(x, batch, 0.5, False),
            scatter_sum(x, batch, 0),
            scatter(x, batch, 0, reduce="mean"),
            scatter_softmax(x, batch, 0),
            global_add_pool(x, batch),
            MeanAggregation()(x, batch),
            SparseTensor(row=batch, col=torch.arange(x.size(0)), is_sorted=True) @ x,
        )

def clouds(count):
    return torch.arange(2.0 * count)[:, None] ** 1.5, torch.arange(2 * count) // 2

file, names = io.BytesIO(), ["x", "batch"]
axes = {name: {0: "count"} for name in names}
opwheel.onnx.export(Model(), clouds(2), file, input_names=names, dynamic_axes=axes, dynamo=False)
opwheel.onnx.verify(Model(), clouds(3), file, input_names=names)
print(*map(len, Model()(*clouds(3))))
assert knn_graph.__code__.co_name == "knn_graph"
"""


def test_an_export_with_two_clouds_is_right_for_three():
    assert output_of(run_python(EXPORT, hidden=[])) == "6 6 6 3 3 3 6 3 3 3"

"""A GNN and a PointNet++, as people deploy them."""

import torch
from torch import nn

import opwheel.onnx
from opwheel import ops


class Gnn(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(2))

    def forward(self, x, edges):
        for layer in self.layers:
            pooled = [
                ops.scatter(x[edges[0]], edges[1], 0, dim_size=x.size(0), reduce=reduce)
                for reduce in ("max", "mean")
            ]
            x = layer(torch.cat([x, *pooled], 1)).relu()
        return x

    def inputs(self, count):
        return torch.randn(count, 16), torch.randint(count, (2, 4 * count))


class PointNet2(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList([nn.Linear(6, 16), nn.Linear(19, 32)])
        self.head = nn.Linear(32, 5)

    def forward(self, pos, batch):
        x = pos
        for level, r in zip(self.levels, (0.3, 0.6)):
            kept = ops.fps(pos, batch, 0.5, random_start=False)
            centre, near = ops.radius(pos, pos[kept], r, batch, batch[kept], 16)
            messages = level(torch.cat([x[near], pos[near] - pos[kept][centre]], 1)).relu()
            x = ops.scatter(messages, centre, 0, dim_size=kept.size(0), reduce="max")
            pos, batch = pos[kept], batch[kept]
        return self.head(ops.scatter(x, batch, 0, reduce="max"))

    def inputs(self, count):
        return torch.rand(count, 3), torch.randint(count // 40 + 1, (count,)).sort().values


def export_native(model, path, dynamo=None, count=50):
    inputs, names = model.eval().inputs(count), ["in0", "in1"]
    # Only the first has a fixed size: its count of features.
    axes = {"in0": {0: "count"}, "in1": {inputs[1].dim() - 1: "other_count"}}
    sizes = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values()]
    is_older = dynamo is False or torch.__version__ < "2.10"
    dynamic = dict(dynamic_axes=axes) if is_older else dict(dynamic_shapes=sizes)
    options = dict(dynamo=dynamo, native=True, input_names=names, verbose=False, **dynamic)
    return opwheel.onnx.export(model, inputs, path, **options)

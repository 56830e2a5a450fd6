"""Small models that between them touch every family of ops."""

import torch
from torch import nn
from torch.export import Dim

from opwheel import ops
from support.growing_inputs import boxes, clouds, columns, image, index, rows


class Gnn(nn.Module):
    """Calls the functions, and upstream names with and without `out`."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 8), nn.Linear(8, 2)

    @staticmethod
    def inputs(n):
        return rows(n), index(n), columns(n), clouds(n)

    def forward(self, x, row, col, batch):
        h = self.first(x)
        rowptr = torch.ops.torch_sparse.ind2ptr(row, x.size(0))
        mean = ops.spmm(rowptr, col, None, h, "mean")
        messages = ops.gather_coo(mean, row)
        attention = ops.softmax_csr(messages.sum(1), rowptr)
        h = ops.spmm(rowptr, col, attention, h).tanh()
        torch.ops.torch_scatter.scatter_sum(messages, col, 0, mean, None)
        largest = torch.ops.torch_scatter.scatter_max(messages, col, 0, None, x.size(0))[0]
        return self.last(h + mean + largest), ops.scatter_mean(h, batch, 0)


class DetectionHead(nn.Module):
    """Every size after nms depends on values."""

    def __init__(self):
        super().__init__()
        self.deform, self.classify = ops.DeformConv2d(8, 4, 1), nn.Linear(16, 3)

    @staticmethod
    def inputs(n):
        return image(n), boxes(n), torch.rand(n)

    def forward(self, features, proposals, scores):
        features = self.deform(features, features[:, :2])
        kept = proposals[ops.nms(proposals, scores, 0.3)]
        pooled = ops.roi_align(features, [kept], 2, 0.5, 2, True)
        return self.classify(pooled.flatten(1)), kept


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(27, 3, 4))
        self.register_buffer("kernel_size", torch.tensor([3, 3, 3]))

    @staticmethod
    def inputs(n):
        return rows(n), clouds(n)

    def forward(self, points, batch):
        centres = ops.fps(points, batch, 0.5, random_start=False)
        row, col = ops.knn(points, points[centres], 3, batch, batch[centres])
        offsets = points[col] - points[centres][row]
        basis, which = ops.spline_basis(offsets.sigmoid(), self.kernel_size, self.kernel_size, 1)
        messages = ops.spline_weighting(offsets, self.weight, basis, which)
        return ops.segment_coo(messages, row, dim_size=centres.size(0), reduce="max")


def exported(model):
    n, edges, auto = Dim("n"), Dim("edges"), Dim.DYNAMIC
    shapes = {
        Gnn: ({0: n}, {0: edges}, {0: edges}, {0: n}),
        DetectionHead: ({2: auto, 3: auto}, {0: n}, {0: n}),
        PointNet: ({0: n}, {0: n}),
    }
    return torch.export.export(model, model.inputs(23), dynamic_shapes=shapes[type(model)])

"""A model that calls all three upstream namespaces."""

import torch


class GraphModel(torch.nn.Module):
    def forward(self, x, value, row, col, image, boxes):
        rowptr = torch.ops.torch_sparse.ind2ptr(row, x.size(0))
        h = torch.ops.torch_sparse.spmm_sum(None, rowptr, col, value, None, None, x).tanh()
        messages = h[col] * torch.ops.torch_scatter.gather_csr(x, rowptr, None)
        largest, arg = torch.ops.torch_scatter.scatter_max(messages, col, 0, None, x.size(0))
        product = torch.ops.torch_scatter.scatter_mul(messages, col, 0, x * 2, None)
        mean = torch.ops.torch_scatter.segment_mean_csr(messages, rowptr, None)
        kept = boxes[torch.ops.torchvision.nms(boxes[:, 1:], boxes[:, 4], 0.3)].detach()
        pooled = torch.ops.torchvision.roi_align(image, kept, 1.0, 3, 2, 2, True)
        return largest, arg, product, mean, pooled


def graph_inputs(nodes=900, edges=4000):
    row, col = torch.randint(nodes, (edges,)).sort().values, torch.randint(nodes, (edges,))
    corner = torch.rand(20, 2) * 10
    boxes = torch.cat([torch.zeros(20, 1), corner, corner + 5], 1)
    return torch.randn(nodes, 20), torch.rand(edges), row, col, torch.randn(1, 6, 16, 16), boxes

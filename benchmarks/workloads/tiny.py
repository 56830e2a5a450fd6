"""Calls so small that the way to the kernel is all that counts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module

import torch
import torchvision

from opwheel import ops

from .inputs import clustered_boxes, deform_tensors, even_graph, rois_on
from .vision import convolve, row
from .workload import Workload, beside, with_backward


def tiny_detection() -> Iterator[Workload]:
    boxes, features = clustered_boxes(10, 3), torch.randn(1, 4, 64, 64)
    yield row("nms", "nms, 10 boxes", boxes, torch.rand(10), 0.5)
    yield row("box_iou", "box_iou, 10 x 10 boxes", boxes, boxes)
    settings = {"boxes": rois_on(features, 1), "output_size": 2, "spatial_scale": 0.25}
    for name in "roi_align", "roi_pool":
        ours, theirs = (partial(getattr(each, name), **settings) for each in (ops, torchvision.ops))
        yield from with_backward(f"{name}, 1 roi", ours, {"torchvision": theirs}, features)
    peers = {"torchvision": partial(convolve, torchvision.ops)}
    name = "deform_conv2d, 1x2x4x4"
    yield from with_backward(name, partial(convolve, ops), peers, *deform_tensors(1, 2, 4))


def tiny_graphs() -> Iterator[Workload]:
    # Here, since the environment of the stable binding has torchvision alone.
    scatter, cluster, sparse = map(
        import_module, ("torch_scatter", "torch_cluster", "torch_sparse")
    )
    graph, points = even_graph(10, 30), torch.rand(10, 3)
    src, nodes = torch.randn(len(graph.col), 4), torch.randn(10, 4)
    for name in "scatter_sum", "scatter_mean", "scatter_max":
        yield beside(scatter, name, f"{name}, 30 x 4", src, graph.col, 0, None, 10)
    ours, theirs = (partial(each.scatter_sum, index=graph.col, dim=0) for each in (ops, scatter))
    name = "scatter_sum without dim_size, same"
    yield from with_backward(name, ours, {"torch_scatter": theirs}, src)
    yield beside(scatter, "segment_csr", "segment_csr sum, same", src, graph.rowptr)
    yield beside(scatter, "segment_coo", "segment_coo sum, same", src, graph.row)
    yield beside(scatter, "gather_csr", "gather_csr, same", nodes, graph.rowptr)

    matrix = sparse.SparseTensor(graph.row, graph.rowptr, graph.col, graph.value, (10, 10))
    ours = partial(ops.spmm, graph.rowptr, graph.col, graph.value)
    yield from with_backward("spmm sum, 30 edges", ours, {"torch_sparse": matrix.matmul}, nodes)
    upstream = {"torch_sparse": partial(torch.ops.torch_sparse.ind2ptr, graph.row, 10)}
    yield Workload("ind2ptr, same", partial(torch.ops.opwheel.ind2ptr, graph.row, 10), upstream)

    yield beside(cluster, "knn", "knn, 10 points", points, points, 3)
    yield beside(
        cluster,
        "radius",
        "radius, same",
        points,
        points,
        0.5,
        essence=lambda pairs: pairs.unique(dim=1),
    )
    yield beside(cluster, "fps", "fps, same", points, None, 0.5, False)
    yield beside(cluster, "grid_cluster", "grid_cluster, same", points, torch.full((3,), 0.1))

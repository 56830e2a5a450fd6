"""Jobs at a size and at ten times that size, with the density kept."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch

from opwheel import ops

from .inputs import clustered_boxes, deform_tensors, even_graph, rois_on
from .vision import convolve
from .workload import Backward, Call


def jobs(scale: int) -> Iterator[tuple[str, Call]]:
    count = 10_000 * scale
    boxes = clustered_boxes(count, count // 20, side=1000 * scale**0.5)
    yield "nms, 10,000 boxes", partial(ops.nms, boxes, torch.rand(count), 0.5)

    features = torch.randn(scale, 256, 200, 272)
    pool = partial(ops.roi_align, boxes=rois_on(features, 1000 * scale), output_size=7)
    pool = partial(pool, spatial_scale=0.25, sampling_ratio=2)
    yield "roi_align, 1 image, 1,000 rois", partial(pool, features)
    yield "roi_align: backward", Backward(pool, features)

    tensors = deform_tensors(2, 64, round(64 * scale**0.5))
    yield "deform_conv2d, 2x64x64x64", partial(convolve, ops, *tensors)
    yield "deform_conv2d: backward", Backward(partial(convolve, ops), *tensors)

    graph = even_graph(170_000 * scale, 1_200_000 * scale)
    product = partial(ops.spmm, graph.rowptr, graph.col, graph.value)
    features = torch.randn(graph.nodes, 128)
    yield "spmm sum, 1.2 M edges, 128 features", partial(product, features)
    yield "spmm sum: backward", Backward(product, features)

    groups = 100_000 * scale
    features, index = torch.randn(10 * groups, 64), torch.randint(groups, (10 * groups,))
    for name in "scatter_sum", "scatter_max":
        yield f"{name}, 1 M x 64", partial(getattr(ops, name), features, index, 0, None, groups)
    indptr = ops.ind2ptr(index.sort().values, groups)
    yield "segment_csr sum, 1 M x 64", partial(ops.segment_csr, features, indptr)

    points = torch.rand(20_000 * scale, 3) * scale ** (1 / 3)
    yield "knn, 20,000 points", partial(ops.knn, points, points, 16)
    yield "radius, same", partial(ops.radius, points, points, 0.06, None, None, 64)
    yield "fps, same", partial(ops.fps, points, None, 0.25, False)

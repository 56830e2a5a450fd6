"""Jobs at a size and at ten times that size, with the density kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
import torchvision

from opwheel import ops

from .inputs import clustered_boxes, deform_tensors, even_graph, rois_on
from .points import knn
from .scatter import scattering
from .sparse import products_with
from .vision import convolve
from .workload import Workload, beside, with_backward


def jobs(scale: int) -> Iterator[Workload]:
    """Only the quicker peers take part."""
    count = 10_000 * scale
    boxes = clustered_boxes(count, count // 20, side=1000 * scale**0.5)
    yield beside(torchvision.ops, "nms", "nms, 10,000 boxes", boxes, torch.rand(count), 0.5)

    features = torch.randn(scale, 256, 200, 272)
    pool = partial(ops.roi_align, boxes=rois_on(features, 1000 * scale), output_size=7)
    pool = partial(pool, spatial_scale=0.25, sampling_ratio=2)
    yield from with_backward("roi_align, 1 image, 1,000 rois", pool, {}, features)

    tensors = deform_tensors(2, 64, round(64 * scale**0.5))
    yield from with_backward("deform_conv2d, 2x64x64x64", partial(convolve, ops), {}, *tensors)

    graph = even_graph(170_000 * scale, 1_200_000 * scale)
    product, peers = products_with(graph, "sum")
    peers = {name: peer for name, peer in peers.items() if "reduce" in name}
    features = torch.randn(graph.nodes, 128)
    yield from with_backward("spmm sum, 1.2 M edges, 128 features", product, peers, features)

    groups = 100_000 * scale
    features, index = torch.randn(10 * groups, 64), torch.randint(groups, (10 * groups,))
    yield scattering("scatter_sum, 1 M x 64", "sum", features, index, groups)
    yield replace(scattering("scatter_max, same", "max", features, index, groups), peers={})
    indptr = ops.ind2ptr(index.sort().values, groups)
    yield Workload("segment_csr sum, same", partial(ops.segment_csr, features, indptr), {})

    points = torch.rand(20_000 * scale, 3) * scale ** (1 / 3)
    yield knn("20,000 points", points, 16, slow_peers=False)
    yield Workload("radius, same", partial(ops.radius, points, points, 0.06, None, None, 64), {})
    yield Workload("fps, same", partial(ops.fps, points, None, 0.25, False), {})

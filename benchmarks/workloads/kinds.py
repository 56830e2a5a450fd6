"""The same ops on other kinds of input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch_cluster
import torchvision
from torch import Tensor

from opwheel import ops

from .inputs import deform_tensors, even_graph, power_law_graph, rois_on, small_graphs
from .scatter import GROUPS, gathering, scattering, segmenting
from .sparse import products_with
from .vision import convolve
from .workload import Workload, with_backward

GRAPHS = {"even": even_graph, "power-law": power_law_graph, "small graphs": small_graphs}


def _whole_numbers(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Their sums are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


def widths() -> Iterator[Workload]:
    for kind, make in GRAPHS.items():
        graph = make(50_000, 500_000)
        for width in 1, 3, 16, 100:
            nodes, edges = torch.randn(graph.nodes, width), _whole_numbers(len(graph.col), width)
            rows = [
                # The sums of a hub have thousands of terms.
                *with_backward("spmm sum", *products_with(graph, "sum"), nodes, tolerance=1e-3),
                next(with_backward("spmm max", *products_with(graph, "max"), nodes)),
                scattering("scatter_sum", "sum", edges, graph.col, graph.nodes),
                scattering("scatter_mean", "mean", edges, graph.col, graph.nodes),
                scattering("scatter_max", "max", edges, graph.col, graph.nodes),
                segmenting("segment_csr sum", "csr", "sum", edges, graph.row),
                segmenting("segment_csr max", "csr", "max", edges, graph.row),
                segmenting("segment_coo sum", "coo", "sum", edges, graph.row),
                gathering("gather_csr", "csr", nodes, graph.row),
                gathering("gather_coo", "coo", nodes, graph.row),
            ]
            yield from (replace(row, column=f"{kind}, {width}") for row in rows)


def _in_float32(function: Any, *arguments: Any) -> Tensor:
    """As autocast runs an op that has no bfloat16 kernel."""
    return function(*(each.float() if isinstance(each, Tensor) else each for each in arguments))


def bfloat16() -> Iterator[Workload]:
    dtype = torch.bfloat16
    graph = even_graph(170_000, 1_200_000)
    graph.value = _whole_numbers(len(graph.col), dtype=dtype)
    dense = _whole_numbers(graph.nodes, 128, dtype=dtype)
    name = "spmm sum, 170,000 nodes, 1.2 M edges, 128 features"
    yield next(with_backward(name, *products_with(graph, "sum"), dense))

    index = torch.randint(GROUPS, (1_000_000,))
    for width in 64, 1:
        src, shape = _whole_numbers(len(index), width, dtype=dtype), f"1 M x {width} into 100,000"
        for reduce in "sum", "max":
            yield scattering(f"scatter_{reduce}, {shape}", reduce, src, index, GROUPS)
            name = f"segment_csr {reduce}, {shape}"
            yield segmenting(name, "csr", reduce, src, index.sort().values)

    def widened(name: str, ours: Any, theirs: Any, *arguments: Any) -> Workload:
        peers = {"upstream in float32": partial(_in_float32, theirs, *arguments)}
        # The peer's result is not rounded.
        return Workload(f"{name}, bfloat16", partial(ours, *arguments), peers, 2**-8, Tensor.float)

    features = torch.randn(1, 256, 200, 272, dtype=dtype)
    pooling = features, rois_on(features, 1000), 7, 0.25, 2
    name = "roi_align, 1x256x200x272, 1,000 rois, 7x7"
    yield widened(name, ops.roi_align, torchvision.ops.roi_align, *pooling)
    yield widened(
        "deform_conv2d, 2x64x64x64, 64 filters 3x3, mask",
        partial(convolve, ops),
        partial(convolve, torchvision.ops),
        *(each.to(dtype) for each in deform_tensors(2, 64, 64)),
    )
    sampling = torch.rand(20_000, 3).to(dtype), None, 0.25, False
    yield widened("fps, 20,000 points in 3-D, ratio 0.25", ops.fps, torch_cluster.fps, *sampling)

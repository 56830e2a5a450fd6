"""Libraries that do one job, as peers. Each is imported at its call: few machines have all."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from .workload import Call, Workload


def also(workload: Workload, peers: Mapping[str, Call], own_threads: bool = True) -> Workload:
    """On a GPU, these libraries are no peers."""
    if torch.get_default_device().type != "cpu":
        return workload
    return replace(workload, peers={**workload.peers, **peers}, peers_have_threads=own_threads)


def _by_pykdtree(sources: Tensor, queries: Tensor, k: int, r: float | None = None) -> Tensor:
    tree = import_module("pykdtree.kdtree").KDTree(sources.numpy())
    found = tree.query(queries.numpy(), k, distance_upper_bound=r, sqr_dists=True)[1]
    return torch.from_numpy(found.view("int32"))


def _by_scipy(sources: Tensor, queries: Tensor, k: int) -> Tensor:
    tree = import_module("scipy.spatial").cKDTree(sources.numpy())
    return torch.from_numpy(tree.query(queries.numpy(), k, workers=torch.get_num_threads())[1])


def _by_faiss(sources: Tensor, queries: Tensor, k: int) -> Tensor:
    return torch.from_numpy(import_module("faiss").knn(queries.numpy(), sources.numpy(), k)[1])


def _by_products(sources: Tensor, queries: Tensor, k: int) -> Tensor:
    """In parts that stay in the cache."""
    squares = sources.square().sum(1)
    parts = (torch.addmm(squares, part, sources.T, alpha=-2) for part in queries.split(256))
    return torch.cat([part.topk(k, largest=False).indices for part in parts])


# Each gives the sources of each query, and is spared the row of queries.
TREES = {"pykdtree": _by_pykdtree, "SciPy cKDTree": _by_scipy}
ALL_PAIRS = {"faiss": _by_faiss, "mm and topk": _by_products}


def within_radius(points: Tensor, r: float, cap: int) -> dict[str, Call]:
    """pykdtree pads each query's list with -1, or with the count of points."""
    return {"pykdtree": partial(_by_pykdtree, points, points, cap, r)}


def farthest_points(points: Tensor, count: int) -> dict[str, Call]:
    """Its speed depends on the height of its tree."""

    def sample(height: int) -> Tensor:
        method = import_module("fpsample").bucket_fps_kdline_sampling
        return torch.from_numpy(method(points.numpy(), count, height, 0).view("int64"))

    return {f"fpsample, h {height}": partial(sample, height) for height in (5, 7, 9)}


def suppression(boxes: Tensor, scores: Tensor, iou_threshold: float) -> dict[str, Call]:
    def suppress(wide_scores: Tensor) -> Tensor:
        method = import_module("powerboxes").rtree_nms
        kept = method(boxes.numpy(), wide_scores.numpy(), iou_threshold, 0.0)
        return torch.from_numpy(kept.view("int64"))

    return {"powerboxes' R-tree": partial(suppress, scores.double())}


def aligned_rois(input: Tensor, rois: Tensor, side: int, sampling_ratio: int) -> dict[str, Call]:
    """At scale 0.25."""
    sessions: dict[int, Any] = {}

    def open_session() -> Any:
        runtime, parser = import_module("onnxruntime"), import_module("onnx.parser")
        model = parser.parse_model(f"""<ir_version: 8, opset_import: ["": 16]>
            pool (float[N, C, H, W] input, float[R, 4] boxes, int64[R] images)
                => (float[R, C, {side}, {side}] out) {{
              out = RoiAlign <output_height = {side}, output_width = {side}, spatial_scale = 0.25,
                sampling_ratio = {sampling_ratio},
                coordinate_transformation_mode = "output_half_pixel"> (input, boxes, images)
            }}""")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        return runtime.InferenceSession(model.SerializeToString(), options)

    def pool() -> Tensor:
        threads = torch.get_num_threads()
        if threads not in sessions:
            sessions[threads] = open_session()
        feed = {"input": input, "boxes": rois[:, 1:], "images": rois[:, 0].long()}
        arrays = {name: each.contiguous().numpy() for name, each in feed.items()}
        return torch.from_numpy(sessions[threads].run(None, arrays)[0])

    return {"onnxruntime": pool}

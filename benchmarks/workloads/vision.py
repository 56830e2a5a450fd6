"""Detection."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor

from opwheel import ops

from .inputs import clustered_boxes, deform_tensors, rois_on
from .specialists import aligned_rois, also, suppression
from .workload import Workload, beside, with_backward

row = partial(beside, torchvision.ops)


def nms() -> Iterator[Workload]:
    inputs = {
        "1,000 boxes in 50 clusters": (clustered_boxes(1000, 50), 3),
        "10,000 boxes in 500 clusters": (clustered_boxes(10_000, 500), 20),
        "10,000 boxes, nearly all kept": (clustered_boxes(10_000, 10**6, side=10_000), None),
        "10,000 boxes, in one cluster": (clustered_boxes(10_000, 1, side=10_000), None),
    }
    for name, (boxes, goal) in inputs.items():
        # Distinct scores, since the peers order ties as they like.
        scores = torch.randperm(len(boxes)) + 1.0
        workload = row("nms", f"nms, {name}", boxes, scores, 0.5, goal=goal)
        yield also(workload, suppression(boxes, scores, 0.5), own_threads=False)
    batched = clustered_boxes(10_000, 500), scores, torch.randint(80, (10_000,)), 0.5
    yield row("batched_nms", "batched_nms, 10,000 boxes in 80 classes", *batched)


def box_iou() -> Iterator[Workload]:
    boxes = clustered_boxes(10_000, 500).split([9_000, 1_000])
    for name in "box_iou", "generalized_box_iou":
        peers = {"torchvision": getattr(torchvision.ops, name)}
        yield from with_backward(f"{name}, 9,000 x 1,000 boxes", getattr(ops, name), peers, *boxes)
    yield row(
        "box_iou", "box_iou, 10 x 200,000 boxes", boxes[1][:10], clustered_boxes(200_000, 500)
    )


def _pooling(
    name: str, input: Tensor, count: int, side: int = 7, goals: Any = (None, None), **settings: Any
) -> Iterator[Workload]:
    settings.update(boxes=rois_on(input, count), output_size=side, spatial_scale=0.25)
    ours, theirs = (partial(getattr(each, name), **settings) for each in (ops, torchvision.ops))
    layout = "" if input.is_contiguous() else " channels-last"
    title = f"{name}, {'x'.join(map(str, input.shape))}{layout}, {count:,} rois, {side}x{side}"
    # On a GPU the peer places its samples with fused products, and so a last place away.
    tolerance = 1e-3 if input.is_cuda and "align" in name else 1e-5
    peers = {"torchvision": theirs}
    rows = with_backward(title, ours, peers, input, tolerance=tolerance, goals=goals)
    if name == "roi_align":
        ratio = settings.get("sampling_ratio", 0)
        yield also(next(rows), aligned_rois(input, settings["boxes"], side, ratio))
    yield from rows


def roi() -> Iterator[Workload]:
    features, score_maps = torch.randn(1, 256, 200, 272), torch.randn(1, 490, 200, 272)
    yield from _pooling("roi_align", features, 1000, goals=(10, 12), sampling_ratio=2)
    yield from _pooling("roi_align", features, 10, sampling_ratio=2)
    channels_last = features.contiguous(memory_format=torch.channels_last)
    yield from _pooling("roi_align", channels_last, 100, side=14)
    yield from _pooling("roi_align", torch.randn(8, 1, 800, 1088), 100, side=28)
    for count in 1000, 10:
        yield from _pooling("roi_pool", features, count)
        yield from _pooling("ps_roi_align", score_maps, count, sampling_ratio=2)
        yield from _pooling("ps_roi_pool", score_maps, count)


def convolve(module: Any, *tensors: Tensor) -> Tensor:
    return module.deform_conv2d(*tensors[:4], padding=1, mask=tensors[4])


def deform_conv2d() -> Iterator[Workload]:
    for channels, side, groups in (64, 64, 1), (256, 32, 1), (3, 128, 1), (128, 32, 128):
        filters = "depthwise" if groups > 1 else f"{channels} filters"
        yield from with_backward(
            f"deform_conv2d, 2x{channels}x{side}x{side}, {filters} 3x3, mask",
            partial(convolve, ops),
            {"torchvision": partial(convolve, torchvision.ops)},
            *deform_tensors(2, channels, side, groups),
            tolerance=5e-4,
            goals=(8, 10) if channels == 64 else (None, None),
        )


def rotated() -> Iterator[Workload]:
    """Needs torchvision 0.29."""
    upright = ops.box_convert(clustered_boxes(2000, 100), "xyxy", "cxcywh")
    boxes, scores = torch.cat([upright, torch.randn(2000, 1) * 15 + 30], dim=1), torch.rand(2000)
    upstream = torch.ops.torchvision.box_iou_rotated

    def greedy() -> Tensor:
        order = scores.argsort(descending=True)
        clashes = (upstream(boxes[order], boxes[order]) > 0.5).triu(1).numpy()
        kept = torch.ones(len(order), dtype=torch.bool).numpy()
        for box in range(len(order)):
            if kept[box]:
                kept &= ~clashes[box]
        return order[torch.from_numpy(kept)]

    yield Workload(
        "box_iou_rotated, 1,000 x 1,000 boxes",
        partial(ops.box_iou_rotated, *boxes.chunk(2)),
        {"torchvision": partial(upstream, *boxes.chunk(2))},
    )
    yield Workload(
        "nms_rotated, 2,000 boxes in 100 clusters",
        partial(ops.nms_rotated, boxes, scores, 0.5),
        {"torchvision's IoUs and a loop": greedy},
    )

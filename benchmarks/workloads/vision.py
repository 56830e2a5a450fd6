"""Detection."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torchvision
from torch import Tensor

from opwheel import ops

from .workload import Workload, with_backward


def clustered_boxes(count: int, clusters: int) -> Tensor:
    cluster = torch.randint(clusters, (count,))
    centre = (torch.rand(clusters, 2) * 1000)[cluster] + torch.randn(count, 2) * 4
    size = (torch.rand(clusters, 2) * 80 + 30)[cluster] + torch.randn(count, 2) * 4
    return torch.cat([centre - size / 2, centre + size / 2], dim=1)


def nms() -> Iterator[Workload]:
    for count, clusters in (1_000, 50), (10_000, 500):
        arguments = clustered_boxes(count, clusters), torch.rand(count), 0.5
        yield Workload(
            f"nms, {count:,} boxes in {clusters} clusters",
            partial(ops.nms, *arguments),
            {"torchvision": partial(torchvision.ops.nms, *arguments)},
        )
    # Distinct scores, since the peer orders ties as it likes.
    scores = torch.randperm(10_000).float()
    batched = clustered_boxes(10_000, 500), scores, torch.randint(80, (10_000,)), 0.5
    yield Workload(
        "batched_nms, 10,000 boxes in 80 classes",
        partial(ops.batched_nms, *batched),
        {"torchvision": partial(torchvision.ops.batched_nms, *batched)},
    )


def box_iou() -> Iterator[Workload]:
    boxes1, boxes2 = clustered_boxes(10_000, 500).split([9_000, 1_000])
    peers = {"torchvision": torchvision.ops.box_iou}
    yield from with_backward("box_iou, 9,000 x 1,000 boxes", ops.box_iou, peers, boxes1, boxes2)


def roi() -> Iterator[Workload]:
    features = torch.randn(1, 256, 200, 272)
    size = torch.rand(1000, 2) * 200 + 16
    # Clear of the map's last row and column, where the gradients of ps_roi_pool differ.
    corner = torch.rand(1000, 2) * (torch.tensor([1076, 788]) - size)
    rois = torch.cat([torch.zeros(1000, 1), corner, corner + size], dim=1)

    def rows(name: str, input: Tensor, count: int, **settings: Any) -> Iterator[Workload]:
        ours, theirs = (
            partial(
                getattr(module, name),
                boxes=rois[:count],
                output_size=7,
                spatial_scale=0.25,
                **settings,
            )
            for module in (ops, torchvision.ops)
        )
        title = f"{name}, {'x'.join(map(str, input.shape))}, {count:,} rois, 7x7"
        # On a GPU the peer places its samples with fused products, and so a last place away.
        tolerance = 1e-3 if input.is_cuda and "align" in name else 1e-5
        return with_backward(title, ours, {"torchvision": theirs}, input, tolerance=tolerance)

    for count in 1000, 10:
        yield from rows("roi_align", features, count, sampling_ratio=2)
    yield from rows("roi_pool", features, 1000)
    score_maps = torch.randn(1, 490, 200, 272)
    yield from rows("ps_roi_align", score_maps, 1000, sampling_ratio=2)
    yield from rows("ps_roi_pool", score_maps, 1000)


def deform_conv2d() -> Iterator[Workload]:
    for channels, side, groups in (64, 64, 1), (256, 32, 1), (128, 32, 128):
        tensors = (
            torch.randn(2, channels, side, side),
            torch.randn(2, 18, side, side),
            torch.randn(channels, channels // groups, 3, 3) / 24,
            torch.randn(channels),
            torch.rand(2, 9, side, side),
        )

        def convolve(module: Any, *tensors: Tensor) -> Tensor:
            return module.deform_conv2d(*tensors[:4], padding=1, mask=tensors[4])

        filters = "depthwise" if groups > 1 else f"{channels} filters"
        yield from with_backward(
            f"deform_conv2d, 2x{channels}x{side}x{side}, {filters} 3x3, mask",
            partial(convolve, ops),
            {"torchvision": partial(convolve, torchvision.ops)},
            *tensors,
            tolerance=5e-4,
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

"""Deformable attention, rotated rois and masks, beside transformers, detectron2 and torchvision."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch
import transformers
from detectron2.layers import roi_align_rotated
from torch import Tensor
from torchvision.models.detection.roi_heads import paste_masks_in_image
from transformers.models.mask2former.modeling_mask2former import multi_scale_deformable_attention

import opwheel
from opwheel import ops

from .inputs import rois_on
from .workload import Workload, in_a_process, with_backward

_LEVELS = [(80, 80), (40, 40), (20, 20), (10, 10)]


def _attention(queries: int, goals: Any = (None, None)) -> Iterator[Workload]:
    shapes = torch.tensor(_LEVELS)
    areas = shapes.prod(1)
    starts = areas.cumsum(0) - areas

    def ours(value: Tensor, *samples: Tensor) -> Tensor:
        return ops.ms_deform_attn(value, shapes, starts, *samples)

    def theirs(value: Tensor, *samples: Tensor) -> Tensor:
        return multi_scale_deformable_attention(value, _LEVELS, *samples)

    return with_backward(
        f"ms_deform_attn, levels of 80, 40, 20 and 10 squared, {queries:,} queries, 8 heads of 32",
        ours,
        {"grid_sample": theirs},
        torch.randn(1, int(areas.sum()), 8, 32),
        # Anywhere, which is harder on the cache than a model's samples are.
        torch.rand(1, queries, 8, 4, 4, 2),
        torch.randn(1, queries, 8, 16).softmax(-1).view(1, queries, 8, 4, 4),
        tolerance=1e-4,
        goals=goals,
    )


def attention_and_masks() -> Iterator[Workload]:
    yield from _attention(8500, (15, 10))
    yield from _attention(300)
    for count, height, width, goal in (100, 1080, 1920, 5), (10, 480, 640, None):
        boxes = rois_on(torch.empty(1, 0, height // 8, width // 8), count)[:, 1:] * 2
        arguments = torch.rand(count, 1, 28, 28), boxes, (height, width)
        yield Workload(
            f"paste_masks, {count} masks into {height} x {width}",
            partial(ops.paste_masks, *arguments),
            {"torchvision": partial(paste_masks_in_image, *arguments)},
            goal=goal,
            is_memory_bound=goal is not None,
        )


def rotated_rois() -> Iterator[Workload]:
    features = torch.randn(1, 256, 200, 272)
    for count, ratio, goals in (1000, 2, (10, 10)), (1000, 0, (None, None)), (10, 2, (None, None)):
        upright = rois_on(features, count)
        boxes = ops.box_convert(upright[:, 1:], "xyxy", "cxcywh")
        settings = (
            torch.cat([upright[:, :1], boxes, torch.rand(count, 1) * 360], 1),
            (7, 7),
            0.25,
            ratio,
        )
        yield from with_backward(
            f"roi_align_rotated, 1x256x200x272, {count:,} rois, 7x7{', adaptive' * (ratio == 0)}",
            lambda input, settings=settings: ops.roi_align_rotated(input, *settings),
            {"detectron2": lambda input, settings=settings: roi_align_rotated(input, *settings)},
            features,
            # The peer places its samples in float32, and so up to 3e-5 of a pixel away.
            tolerance=3e-4,
            goals=goals,
        )


@cache
def _detector(name: str) -> tuple[Any, Tensor]:
    torch.manual_seed(0)
    if name == "Deformable DETR":
        backbone = transformers.ResNetConfig(out_features=["stage2", "stage3", "stage4"])
        config = transformers.DeformableDetrConfig(backbone_config=backbone, dropout=0.0)
        model: Any = transformers.DeformableDetrForObjectDetection(config)
    else:
        model = transformers.Mask2FormerModel(transformers.Mask2FormerConfig())
    return model.eval(), torch.rand(1, 3, 480, 640)


def _infer(name: str) -> list[float]:
    model, image = _detector(name)
    with torch.no_grad():
        return model(image)[0].flatten()[:1000].tolist()


def _train(name: str) -> list[float]:
    model, image = _detector(name)
    model.zero_grad()
    model(image).logits.sin().sum().backward()
    return [model.model.encoder.layers[0].self_attn.value_proj.weight.grad.norm().log().item()]


def transformer_detectors() -> Iterator[Workload]:
    with in_a_process(opwheel.accelerate) as ours, in_a_process() as theirs:
        for name, job, step, goal in [
            ("Deformable DETR", "inference", _infer, 1.8),
            ("Deformable DETR", "forward and backward", _train, None),
            ("Mask2Former", "inference", _infer, None),
        ]:
            peers = {"transformers": partial(theirs, partial(step, name))}
            title = f"{name}, 480 x 640, {job}"
            yield Workload(title, partial(ours, partial(step, name)), peers, 1e-3, goal=goal)

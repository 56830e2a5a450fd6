"""The roi ops, for which the samples' images become one batch, the masks and the IoUs."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..formulas import as_tuple
from .calls import Call, require, rule, steps

_POOLS = "roi_align", "roi_align_rotated", "roi_pool", "ps_roi_align", "ps_roi_pool"


def _rois_of_all(call: Call, images: int, dtype: torch.dtype) -> Tensor:
    """Each sample's rois name its own `images`, of a map that has `dtype`."""
    rois = call.whole("rois")
    require(rois.is_floating_point())
    # Rounded as the kernels read it.
    image = rois[..., :1].to(torch.promote_types(dtype, torch.float32)).double()
    image = torch.where(
        (image >= 0) & (image < images), image.floor() + steps(call, image, images), -1.0
    )
    return torch.cat([image, rois[..., 1:].double()], -1).flatten(0, 1)


def _apart(call: Call, joined: Tensor, count: int) -> Tensor:
    return joined.reshape(call.size, count, *joined.shape[1:])


@rule(*_POOLS)
def pool(call: Call) -> Any:
    input = call["input"]
    if call.is_mapped("input"):
        rois = _rois_of_all(call, input.size(1), input.dtype)
        results = call.run(input=input.flatten(0, 1), rois=rois)
    else:
        results = call.run(input=input, rois=call["rois"].flatten(0, 1))
    return tuple(_apart(call, each, call.given["rois"].size(0)) for each in as_tuple(results))


@rule(*(f"_{each}_backward" for each in _POOLS))
def spread(call: Call) -> Tensor:
    images, rois = call["images"], _rois_of_all(call, call["images"], call["pooled"].dtype)
    bins = {x: call.whole(x).flatten(0, 1) for x in ("pooled", "argmax") if x in call.given}
    return _apart(call, call.run(rois=rois, images=call.size * images, **bins), images)


@rule("paste_masks", "_paste_masks_backward")
def paste_masks(call: Call) -> Tensor:
    planes = next(iter(call.given))
    joined = call.run(**{name: call.whole(name).flatten(0, 1) for name in (planes, "boxes")})
    return _apart(call, joined, call.given[planes].size(0))


@rule("box_iou", "box_iou_rotated", "_box_iou_backward", "_box_iou_rotated_backward")
def box_iou(call: Call) -> Any:
    require(call.rank("boxes1") >= 2)
    return call.run()

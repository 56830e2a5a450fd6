"""Replaces the CPU kernels of an installed torchvision, and how its detectors paste masks.

Its autograd, autocast and shape functions stay as they are, and call these kernels.
"""

from __future__ import annotations

import functools
import sys
import threading
from types import ModuleType
from typing import Any, Callable

import torch
from torch import Tensor

from .._torch.table import has_kernel, replace_kernel
from .._torch.untraced import untraced
from .detours import add_detour
from .digests import digest_of_function
from .tensors import is_plain_float, kept

_HEADS = "torchvision.models.detection.roi_heads"
# The digests are the same from 0.13 to 0.29.
_PASTING = {
    "paste_masks_in_image": "f85c7b30d9",
    "paste_mask_in_image": "d7f086962e",
    "expand_boxes": "3dc18efb96",
    "expand_masks": "f3c69160e4",
}

_ours = torch.ops.opwheel
_lock = threading.Lock()
_replaced: list[str] = []


@untraced
def _box_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    return _ours.box_iou_rotated(boxes1, boxes2).float()


# Each of these drops the sizes that ours read from `grad`.


@untraced
def _roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *rest: Any) -> Tensor:
    _, _, images, _, height, width, sampling_ratio, aligned = rest
    return _ours._roi_align_backward(
        grad, rois, scale, images, height, width, sampling_ratio, aligned
    )


@untraced
def _roi_pool_backward(grad: Tensor, rois: Tensor, argmax: Tensor, *rest: Any) -> Tensor:
    *_, images, _, height, width = rest
    return _ours._roi_pool_backward(grad, rois, argmax, images, height, width)


@untraced
def _ps_roi_align_backward(grad: Tensor, rois: Tensor, *rest: Any) -> Tensor:
    _, scale, _, _, sampling_ratio, images, _, height, width = rest
    return _ours._ps_roi_align_backward(grad, rois, scale, images, height, width, sampling_ratio)


@untraced
def _ps_roi_pool_backward(grad: Tensor, rois: Tensor, *rest: Any) -> Tensor:
    _, scale, _, _, images, _, height, width = rest
    return _ours._ps_roi_pool_backward(grad, rois, scale, images, height, width)


@untraced
def _deform_conv2d(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *rest: Any
) -> Tensor:
    *steps_and_groups, use_mask = rest
    return _ours.deform_conv2d(
        input, offset, weight, bias, mask if use_mask else None, *steps_and_groups
    )


@untraced
def _deform_conv2d_backward(
    grad: Tensor, input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, *rest: Any
) -> tuple[Tensor, ...]:
    _, *steps, _, _, use_mask = rest
    arguments = grad, input, offset, weight, mask if use_mask else None, *steps
    input_grad, offset_grad, mask_grad = _ours._deform_conv2d_backward(*arguments)
    weight_grad, bias_grad = _ours._deform_conv2d_weight_backward(*arguments)
    return (
        input_grad,
        weight_grad,
        offset_grad,
        mask_grad if use_mask else torch.zeros_like(mask),
        bias_grad,
    )


def _kernels() -> dict[str, Callable[..., Any]]:
    same = "nms", "roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"
    return {
        **{name: getattr(_ours, name).default for name in same},
        "box_iou_rotated": _box_iou_rotated,
        "deform_conv2d": _deform_conv2d,
        "_roi_align_backward": _roi_align_backward,
        "_roi_pool_backward": _roi_pool_backward,
        "_ps_roi_align_backward": _ps_roi_align_backward,
        "_ps_roi_pool_backward": _ps_roi_pool_backward,
        "_deform_conv2d_backward": _deform_conv2d_backward,
    }


def _paste_masks(masks: Any, boxes: Any, img_shape: Any, padding: Any = 1) -> Tensor | None:
    are_sizes = isinstance(img_shape, (tuple, list)) and len(img_shape) == 2
    if not are_sizes or not all(type(each) is int for each in (*img_shape, padding)):
        return None
    if not is_plain_float(masks) or not is_plain_float(boxes) or masks.numel() == 0:
        return None
    # Which pixels an infinity spoils depends on rounding.
    if not masks.isfinite().all():
        return None
    return _ours.paste_masks(masks, kept(boxes.detach()), *img_shape, padding)


def _replace_pasting(heads: Any) -> None:
    found = {name: getattr(heads, name, None) for name in _PASTING}

    def attempt(*given: Any, **named: Any) -> Tensor | None:
        is_patched = any(getattr(heads, name) is not each for name, each in found.items())
        return None if is_patched else _paste_masks(*given, **named)

    if all(digest_of_function(each) == _PASTING[name] for name, each in found.items()):
        add_detour(heads.paste_masks_in_image, attempt)
        _replaced.append(f"{_HEADS}.paste_masks_in_image")


@functools.cache
def _library() -> Any:
    """The cache keeps it, since torchvision's kernels return when it goes."""
    return torch.library.Library("torchvision", "IMPL")


def speed_up(torchvision: ModuleType) -> None:
    with _lock:
        for name, kernel in _kernels().items():
            op = f"torchvision::{name}"
            if op not in _replaced and has_kernel(op, "CPU"):
                replace_kernel(_library(), name, kernel, "CPU")
                _replaced.append(op)
        _replace_pasting(sys.modules.get(_HEADS))


def replaced() -> list[str]:
    return _replaced

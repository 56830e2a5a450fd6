"""Pools regions of a feature map into grids of bins."""

from typing import List, Union

import torch
from torch import Tensor

from ._dtypes import as_wide_float
from ._sizes import Size, as_pair

Boxes = Union[Tensor, List[Tensor]]


def _as_rois(op: str, boxes: Boxes, input: Tensor, fields: int = 4) -> Tensor:
    if isinstance(boxes, Tensor):
        return boxes
    rois: List[Tensor] = []
    for image, corners in enumerate(boxes):
        if corners.dim() != 2 or corners.size(1) != fields:
            raise ValueError(
                f"opwheel::{op}: boxes[{image}] must have shape [K, {fields}], "
                f"but has shape {list(corners.shape)}"
            )
        # A 16-bit float cannot hold every batch index.
        wide = corners.double() if input.dtype == torch.float64 else as_wide_float(corners)
        rois.append(torch.cat([torch.full_like(wide[:, :1], image), wide], dim=1))
    return torch.cat(rois) if len(rois) > 0 else torch.zeros(0, fields + 1, device=input.device)


def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Pool each box into a grid of bins, each the average of bilinear samples.

    Args:
        input: [N, C, H, W], contiguous or channels-last without a copy.
        boxes: [K, 5] as batch index, x1, y1, x2, y2; or a [K_i, 4] tensor for each image.
        output_size: The grid's height and width.
        spatial_scale: Turns the boxes' coordinates into those of `input`.
        sampling_ratio: Samples per bin along each axis. If 0 or less, one for each pixel.
        aligned: Shift the boxes by half a pixel, and do not widen small ones.

    Returns:
        [K, C, height, width]. A sample outside the image counts as 0.
    """
    height, width = as_pair("roi_align", "output_size", output_size)
    return torch.ops.opwheel.roi_align(
        input,
        _as_rois("roi_align", boxes, input),
        spatial_scale,
        height,
        width,
        sampling_ratio,
        aligned,
    )


def roi_align_rotated(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """An aligned `roi_align` for rotated boxes, as detectron2 has it.

    `boxes` is [K, 6] as batch index, cx, cy, width, height and an anticlockwise angle in degrees;
    or a [K_i, 5] tensor for each image. `sampling_ratio` is at most 64.
    """
    height, width = as_pair("roi_align_rotated", "output_size", output_size)
    rois = _as_rois("roi_align_rotated", boxes, input, 5)
    return torch.ops.opwheel.roi_align_rotated(
        input, rois, spatial_scale, height, width, sampling_ratio
    )


def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Pool each box into a grid of bins, each the maximum of whole pixels.

    A bin outside the image gives 0. See `roi_align` for the arguments.
    """
    height, width = as_pair("roi_pool", "output_size", output_size)
    rois = _as_rois("roi_pool", boxes, input)
    return torch.ops.opwheel.roi_pool(input, rois, spatial_scale, height, width)[0]


def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """An aligned `roi_align` in which each bin reads channels of its own.

    Returns:
        [K, C / (height * width), height, width].
    """
    height, width = as_pair("ps_roi_align", "output_size", output_size)
    rois = _as_rois("ps_roi_align", boxes, input)
    return torch.ops.opwheel.ps_roi_align(
        input, rois, spatial_scale, height, width, sampling_ratio
    )[0]


def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """`ps_roi_align` in which a bin is the average of whole pixels.

    As in torchvision, the last row and column of `input` are never read.
    """
    height, width = as_pair("ps_roi_pool", "output_size", output_size)
    rois = _as_rois("ps_roi_pool", boxes, input)
    return torch.ops.opwheel.ps_roi_pool(input, rois, spatial_scale, height, width)[0]

"""Deformable convolution."""

from typing import Optional

import torch
from torch import Tensor

from ._sizes import Size, as_pair


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    stride: Size = (1, 1),
    padding: Size = (0, 0),
    dilation: Size = (1, 1),
    mask: Optional[Tensor] = None,
) -> Tensor:
    """A convolution whose every sample is moved by an offset, and may be scaled by a mask.

    The counts of groups and of offset groups follow from the shapes.

    Args:
        input: [N, C, H, W]; channels-last needs no copy.
        offset: [N, offset_groups * kernel_h * kernel_w * 2, out_h, out_w], as y and x in turn.
        weight: [filters, C / groups, kernel_h, kernel_w].
        bias: [filters].
        stride: As in conv2d.
        padding: As in conv2d.
        dilation: As in conv2d.
        mask: [N, offset_groups * kernel_h * kernel_w, out_h, out_w].

    Returns:
        [N, filters, out_h, out_w]. A sample that is not inside the image counts as 0.
    """
    stride_h, stride_w = as_pair("deform_conv2d", "stride", stride)
    pad_h, pad_w = as_pair("deform_conv2d", "padding", padding)
    dilation_h, dilation_w = as_pair("deform_conv2d", "dilation", dilation)
    return torch.ops.opwheel.deform_conv2d(
        input, offset, weight, bias, mask, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w
    )

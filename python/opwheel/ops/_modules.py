"""The vision ops as layers. Their arguments and state dicts are upstream's."""

import math
from typing import Optional

import torch
import torch.fx
from torch import Tensor, nn

from ._deform_conv2d import deform_conv2d
from ._roi import Boxes, ps_roi_align, ps_roi_pool, roi_align, roi_align_rotated, roi_pool
from ._sizes import Size, as_pair

# torch.fx cannot tell a tensor of rois from a list, so it records these calls whole.
torch.fx.wrap("ps_roi_align")
torch.fx.wrap("ps_roi_pool")
torch.fx.wrap("roi_align")
torch.fx.wrap("roi_align_rotated")
torch.fx.wrap("roi_pool")


class _RoiLayer(nn.Module):
    def __init__(self, output_size: Size, spatial_scale: float) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = float(spatial_scale)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names if hasattr(self, name))


class RoIAlign(_RoiLayer):
    """See `roi_align`."""

    def __init__(
        self, output_size: Size, spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        )


class RoIAlignRotated(_RoiLayer):
    """See `roi_align_rotated`."""

    def __init__(self, output_size: Size, spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_align_rotated(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio
        )


class RoIPool(_RoiLayer):
    """See `roi_pool`."""

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIAlign(_RoiLayer):
    """See `ps_roi_align`."""

    def __init__(self, output_size: Size, spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return ps_roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio)


class PSRoIPool(_RoiLayer):
    """See `ps_roi_pool`."""

    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class DeformConv2d(nn.Module):
    """See `deform_conv2d`. The parameters start as those of nn.Conv2d do."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        for name, channels in ("in_channels", in_channels), ("out_channels", out_channels):
            if groups < 1 or channels % groups != 0:
                raise ValueError(
                    f"opwheel::DeformConv2d: {name} is {channels}, but groups is {groups}"
                )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = as_pair("DeformConv2d", "kernel_size", kernel_size)
        self.stride = as_pair("DeformConv2d", "stride", stride)
        self.padding = as_pair("DeformConv2d", "padding", padding)
        self.dilation = as_pair("DeformConv2d", "dilation", dilation)
        self.weight = nn.Parameter(
            torch.empty(out_channels, in_channels // groups, *self.kernel_size)
        )
        self.bias: Optional[nn.Parameter]
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor, offset: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        return deform_conv2d(
            input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask
        )

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}, "
            f"groups={self.groups}, bias={self.bias is not None}"
        )

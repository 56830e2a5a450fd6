"""opwheel's stand-in for the extension that Deformable DETR and its descendants compile.

`im2col_step` cut the batch into pieces there, and changes nothing here.
"""

from typing import List

import torch
from torch import Tensor

from opwheel.ops import ms_deform_attn


def ms_deform_attn_forward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    im2col_step: int,
) -> Tensor:
    return ms_deform_attn(value, spatial_shapes, level_start_index, sampling_loc, attn_weight)


def ms_deform_attn_backward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_loc: Tensor,
    attn_weight: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> List[Tensor]:
    """The gradients of `value`, `sampling_loc` and `attn_weight`."""
    return list(
        torch.ops.opwheel._ms_deform_attn_backward(
            grad_output, value, spatial_shapes, level_start_index, sampling_loc, attn_weight
        )
    )

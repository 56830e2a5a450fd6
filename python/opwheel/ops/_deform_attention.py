"""Multi-scale deformable attention."""

import torch
from torch import Tensor


def ms_deform_attn(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """For each head of each query, a weighted sum of bilinear samples from several maps.

    The samples are those of `grid_sample` with `align_corners=False` and zeros outside.

    Args:
        value: [N, S, heads, D]. Each level is a map among the S pixels, row by row.
        spatial_shapes: [levels, 2] as height, width.
        level_start_index: [levels], the first pixel of each.
        sampling_locations: [N, Q, heads, levels, points, 2] as x, y, from 0 to 1 across a level.
        attention_weights: [N, Q, heads, levels, points].

    Returns:
        [N, Q, heads * D], in the dtype of `value`.
    """
    return torch.ops.opwheel.ms_deform_attn(
        value, spatial_shapes, level_start_index, sampling_locations, attention_weights
    )

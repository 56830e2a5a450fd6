"""Message passing along edges in any order, with no tensor of edges by features.

A node's row is [channels], or [heads, channels] with any count of dimensions for the heads.
"""

from typing import Optional

import torch
from torch import Tensor


def edge_sum(
    src: Tensor, source: Tensor, target: Tensor, weight: Optional[Tensor], dim_size: int
) -> Tensor:
    """For each edge e, adds `weight[e].unsqueeze(-1) * src[source[e]]` to row `target[e]`.

    `src` is [N, *heads, C], `weight` [E, *heads] or None, and the result [dim_size, *heads, C].
    """
    return torch.ops.opwheel.edge_sum(src, source, target, weight, dim_size)


def edge_dot(left: Tensor, right: Tensor, left_index: Tensor, right_index: Tensor) -> Tensor:
    """`(left[left_index] * right[right_index]).sum(-1)`, the scores of a graph transformer."""
    return torch.ops.opwheel.edge_dot(left, right, left_index, right_index)


def edge_leaky_dot(
    left: Tensor,
    right: Tensor,
    left_index: Tensor,
    right_index: Tensor,
    att: Tensor,
    negative_slope: float = 0.2,
) -> Tensor:
    """`(att * leaky_relu(left[left_index] + right[right_index])).sum(-1)`, the scores of GATv2.

    `att` is shaped like one row. It has only a first gradient.
    """
    return torch.ops.opwheel.edge_leaky_dot(
        left, right, left_index, right_index, att, negative_slope
    )


def edge_softmax(src: Tensor, index: Tensor, dim_size: Optional[int] = None) -> Tensor:
    """The softmax among the rows of `src`, [E, ...], that share a value of `index`, [E].

    `dim_size` only bounds those values. On a GPU it spares a wait for the highest one.
    """
    return torch.ops.opwheel.edge_softmax(src, index, dim_size)

"""Arithmetic on chosen rows of two matrices, without copies of those rows.

`left` is [L, F] and `right` [R, F], of one dtype. Each index is [N], or None for all rows in order.
"""

from typing import Optional

import torch
from torch import Tensor


def sampled_add(
    left: Tensor,
    right: Tensor,
    left_index: Optional[Tensor] = None,
    right_index: Optional[Tensor] = None,
) -> Tensor:
    """`left[left_index] + right[right_index]`. Without an index, a matrix is taken whole."""
    return torch.ops.opwheel.sampled_op(left, right, left_index, right_index, "add")


def sampled_sub(
    left: Tensor,
    right: Tensor,
    left_index: Optional[Tensor] = None,
    right_index: Optional[Tensor] = None,
) -> Tensor:
    """`left[left_index] - right[right_index]`. Without an index, a matrix is taken whole."""
    return torch.ops.opwheel.sampled_op(left, right, left_index, right_index, "sub")


def sampled_mul(
    left: Tensor,
    right: Tensor,
    left_index: Optional[Tensor] = None,
    right_index: Optional[Tensor] = None,
) -> Tensor:
    """`left[left_index] * right[right_index]`. Without an index, a matrix is taken whole."""
    return torch.ops.opwheel.sampled_op(left, right, left_index, right_index, "mul")


def sampled_div(
    left: Tensor,
    right: Tensor,
    left_index: Optional[Tensor] = None,
    right_index: Optional[Tensor] = None,
) -> Tensor:
    """`left[left_index] / right[right_index]`. Without an index, a matrix is taken whole."""
    return torch.ops.opwheel.sampled_op(left, right, left_index, right_index, "div")

"""Clusters of points by voxel."""

from typing import Optional

import torch
from torch import Tensor


def grid_cluster(
    pos: Tensor, size: Tensor, start: Optional[Tensor] = None, end: Optional[Tensor] = None
) -> Tensor:
    """The number of the voxel that each point lies in. The first axis counts fastest.

    Args:
        pos: [N, D], or [N].
        size: [D], the sides of a voxel.
        start: [D], where the grid starts; by default, at the lowest coordinates.
        end: [D], where it ends; by default, at the highest.
    """
    return torch.ops.opwheel.grid_cluster(pos, size, start, end)

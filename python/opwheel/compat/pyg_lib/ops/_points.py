"""The point ops, which here take pointers where opwheel.ops takes a batch."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel._torch.seed import new_seed


def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    """Farthest point sampling of each cloud from `ptr[i]` up to `ptr[i + 1]`."""
    seed = new_seed() if random_start else None
    return torch.ops.opwheel.fps(src, ptr, None, ratio, None, None, seed)


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Optional[Tensor] = None,
    ptr_y: Optional[Tensor] = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    """For each point of `y`, the `k` nearest of `x` in its cloud. See `opwheel.ops.knn`."""
    return torch.ops.opwheel.knn(x, y, k, ptr_x, ptr_y, None, None, cosine)


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Optional[Tensor] = None,
    ptr_y: Optional[Tensor] = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    """For each point of `y`, those of `x` in its cloud within `r`. See `opwheel.ops.radius`."""
    return torch.ops.opwheel.radius(
        x, y, r, ptr_x, ptr_y, None, None, max_num_neighbors, ignore_same_index
    )


def nearest(
    x: Tensor, y: Tensor, ptr_x: Optional[Tensor] = None, ptr_y: Optional[Tensor] = None
) -> Tensor:
    """For each point of `x`, the position of the nearest point of `y` in its cloud."""
    return torch.ops.opwheel.nearest(x, y, ptr_x, ptr_y, None, None)


def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Optional[Tensor] = None) -> Tensor:
    """Pair the nodes of a CSR graph greedily. See `opwheel.ops.graclus_cluster`."""
    return torch.ops.opwheel.graclus(rowptr, col, weight, new_seed())


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> Tuple[Tensor, Tensor]:
    """The B-splines that are not 0 at each edge. See `opwheel.ops.spline_basis`."""
    return torch.ops.opwheel.spline_basis(pseudo, kernel_size, is_open_spline, degree)

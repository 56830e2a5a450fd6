"""Farthest point sampling."""

from typing import List, Optional, Union

import torch
from torch import Tensor

from .._torch.compiling import as_float, as_indices
from .._torch.seed import new_seed


def fps(
    src: Tensor,
    batch: Optional[Tensor] = None,
    ratio: Optional[Union[Tensor, float]] = None,
    random_start: bool = True,
    batch_size: Optional[int] = None,
    ptr: Optional[Union[Tensor, List[int]]] = None,
    count: Optional[int] = None,
) -> Tensor:
    """From each cloud, pick again and again the point that is furthest from those picked so far.

    Args:
        src: [N, ...]; all dimensions but the first are coordinates.
        batch: The cloud of each point, sorted. Without it there is one cloud.
        ratio: A cloud of n points gives ceil(n * ratio), and at most n. A tensor may hold one for
            each cloud. Without this and `count`, it is 0.5.
        random_start: Start from a random point, and not from the cloud's first.
        batch_size: Changes nothing.
        ptr: Where each cloud starts, and where the last one ends. It overrules `batch`.
        count: In place of `ratio`: a cloud of n points gives min(count, n).

    Returns:
        Positions in `src`, cloud by cloud, in the order picked. The lowest wins a tie, and none
        comes twice.
    """
    pointers: Optional[Tensor] = None
    if isinstance(ptr, Tensor):
        pointers = ptr
    elif ptr is not None:
        pointers = as_indices(ptr, src)

    share: Optional[float] = None
    shares: Optional[Tensor] = None
    if isinstance(ratio, Tensor):
        shares = ratio
    elif ratio is not None:
        share = as_float(ratio)
    elif count is None:
        share = 0.5

    seed = new_seed() if random_start else None
    return torch.ops.opwheel.fps(
        src, pointers, batch if pointers is None else None, share, shares, count, seed
    )

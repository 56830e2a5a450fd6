"""Searches among points."""

import re
from typing import Optional

import torch
from torch import Tensor

from .._base.errors import BadInputError
from .._torch.compiling import is_compiling


def _along_flow(op: str, pairs: Tensor, flow: str) -> Tensor:
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(
            f"opwheel::{op}: flow must be source_to_target or target_to_source, but is '{flow}'"
        )
    return pairs.flip(0) if flow == "source_to_target" else pairs


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Optional[Tensor] = None,
    batch_y: Optional[Tensor] = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: Optional[int] = None,
) -> Tensor:
    """For each point of `y`, the `k` nearest points of `x` in the same cloud.

    Args:
        x: [N, D], or [N].
        y: [M, D], or [M].
        k: A cloud with fewer points gives them all.
        batch_x: The cloud of each point of `x`, sorted. Without it there is one cloud.
        batch_y: The same for `y`.
        cosine: Go by angle. A vector of zeros is at a right angle to all others.
        num_workers: Changes nothing: `torch.set_num_threads` rules.
        batch_size: Changes nothing.

    Returns:
        [2, pairs]: positions in `y`, rising, and in `x`, nearest first and lowest among equals.
    """
    return torch.ops.opwheel.knn(x, y, k, None, None, batch_x, batch_y, cosine)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Optional[Tensor] = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: Optional[int] = None,
) -> Tensor:
    """Edges, [2, E], to each point from its `k` nearest; with `loop`, it may be one of them.

    `flow="target_to_source"` swaps the two rows. See `knn` for the other arguments.
    """
    pairs = torch.ops.opwheel.knn(x, x, k, None, None, batch, batch, cosine, not loop)
    return _along_flow("knn_graph", pairs, flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Optional[Tensor] = None,
    batch_y: Optional[Tensor] = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: Optional[int] = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """For each point of `y`, the points of `x` in the same cloud that are nearer than `r`.

    Where there are more than `max_num_neighbors`, those with the lowest positions are taken.
    `ignore_same_index` leaves out the pairs (i, i). See `knn` for the other arguments.

    Returns:
        [2, pairs]: positions in `y`, rising, and for each those in `x`, rising.
    """
    return torch.ops.opwheel.radius(
        x, y, r, None, None, batch_x, batch_y, max_num_neighbors, ignore_same_index
    )


def radius_graph(
    x: Tensor,
    r: float,
    batch: Optional[Tensor] = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: Optional[int] = None,
) -> Tensor:
    """Edges, [2, E], to each point from those nearer than `r`. See `radius` and `knn_graph`."""
    pairs = torch.ops.opwheel.radius(x, x, r, None, None, batch, batch, max_num_neighbors, not loop)
    return _along_flow("radius_graph", pairs, flow)


def _nearest_in_python(
    x: Tensor, y: Tensor, batch_x: Optional[Tensor], batch_y: Optional[Tensor]
) -> Tensor:
    try:
        return torch.ops.opwheel.nearest(x, y, None, None, batch_x, batch_y)
    except RuntimeError as error:
        if re.match(r"opwheel::nearest: .*(batch|cloud)", str(error)):
            raise BadInputError(str(error)) from None
        raise


def nearest(
    x: Tensor, y: Tensor, batch_x: Optional[Tensor] = None, batch_y: Optional[Tensor] = None
) -> Tensor:
    """For each point of `x`, the position of the nearest point of `y` in the same cloud.

    The error for batches that do not fit is both a ValueError and a RuntimeError.
    """
    # TorchScript has no `try`, and skips only a branch with this test alone.
    if not torch.jit.is_scripting():  # noqa: SIM102
        if not is_compiling():
            return _nearest_in_python(x, y, batch_x, batch_y)
    return torch.ops.opwheel.nearest(x, y, None, None, batch_x, batch_y)

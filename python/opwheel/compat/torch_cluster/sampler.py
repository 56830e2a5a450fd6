"""Samples of each node's edges."""

from torch import Tensor

from opwheel.ops import edge_sample


def neighbor_sampler(start: Tensor, rowptr: Tensor, size: float) -> Tensor:
    """The positions of a random sample of the edges of each node in `start`.

    A `size` above 1 is the count for each node. Up to 1, it is the share of its edges, rounded up.
    """
    if not size > 0:
        raise ValueError(f"opwheel::neighbor_sampler: size must be positive, but is {size}")
    if size > 1:
        return edge_sample(start, rowptr, int(size), 1.0)
    return edge_sample(start, rowptr, 0, float(size))

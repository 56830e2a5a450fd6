"""torch_scatter.utils.broadcast, for opwheel.compat. Our own ops broadcast an index themselves."""

from torch import Tensor


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expand an index to the shape of `other`, lined up as `scatter` does it."""
    before = dim % other.dim() if src.dim() == 1 else 0
    after = other.dim() - src.dim() - before
    return src.reshape([1] * before + list(src.shape) + [1] * after).expand_as(other)

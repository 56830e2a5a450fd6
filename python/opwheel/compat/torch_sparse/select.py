"""One row, column or feature."""

from .narrow import narrow
from .tensor import SparseTensor


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    """The dimension stays, with the size 1."""
    return narrow(src, dim, idx, 1)

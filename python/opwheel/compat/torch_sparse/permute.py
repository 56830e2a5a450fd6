"""Renumbers the nodes of a graph."""

from torch import Tensor

from ._checks import SparseInputError
from .index_select import index_select
from .tensor import SparseTensor


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    """Row and column i of the result are row and column `perm[i]` of the square matrix `src`."""
    if not src.is_quadratic():
        raise SparseInputError(f"permute: src must be square, but is {src.sizes()}")
    return index_select(index_select(src, 0, perm), 1, perm)

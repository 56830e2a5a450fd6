"""Rows, columns, features or entries by a mask."""

from typing import Optional

from torch import Tensor

from opwheel._torch.compiling import as_size

from ._checks import as_dim, as_mask
from ._entries import where
from ._parts import entries_at, matrix
from .index_select import index_select
from .storage import get_layout
from .tensor import SparseTensor


def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    """Keep the places along `dim` at which `mask` is True."""
    dim = as_dim("masked_select", dim, src.dim())
    mask = as_mask("masked_select", mask, src.size(dim), src.device())
    if dim != 1:
        return index_select(src, dim, where(mask))
    # The columns keep their order, so nothing needs sorting.
    row, col, value = entries_at(src, where(mask.index_select(0, src.storage.col()))).coo()
    col = (mask.cumsum(0) - 1).index_select(0, col)
    return matrix(row, col, value, (src.sparse_size(0), as_size(mask.sum())))


def masked_select_nnz(
    src: SparseTensor, mask: Tensor, layout: Optional[str] = None
) -> SparseTensor:
    """The matrix of these entries alone. With the layout "csc", they are counted by columns."""
    mask = as_mask("masked_select_nnz", mask, src.nnz(), src.device())
    if get_layout(layout) == "csc":
        mask = mask.index_select(0, src.storage.csc2csr())
    return entries_at(src, where(mask))

"""Transposes."""

from typing import Optional, Tuple

from torch import Tensor

from ._checks import checked_pair
from ._parts import as_pair, checked_matrix, matrix
from .tensor import SparseTensor


def t(src: SparseTensor) -> SparseTensor:
    """Swap the two sparse dimensions."""
    return src.from_storage(src.storage._transposed())


def transpose(
    index: Tensor, value: Optional[Tensor], m: int, n: int, coalesced: bool = True
) -> Tuple[Tensor, Optional[Tensor]]:
    """The index and values of an m by n matrix's transpose; sorted and merged if `coalesced`."""
    if not coalesced:
        index = checked_pair("transpose", "index", index)
        return index.flip(0), value
    src = checked_matrix("transpose", "index", index, value, m, n)
    row, col, value = src.coo()
    return as_pair(matrix(col, row, value, (src.sparse_size(1), src.sparse_size(0))).coalesce())

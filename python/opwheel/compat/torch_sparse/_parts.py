"""Makes matrices from lists of entries and from parts of other matrices."""

from typing import List, Optional, Tuple

import torch
from torch import Tensor

from ._checks import as_values, as_vector, check_rising, checked_pair, extent
from ._entries import pick, shape_with
from .tensor import SparseTensor


def matrix(
    row: Tensor, col: Tensor, value: Optional[Tensor], sizes: Tuple[int, int]
) -> SparseTensor:
    """Of entries that are within `sizes`, as they lie. Only `coalesce` takes unsorted rows."""
    return SparseTensor(row, None, col, value, sizes, True, True)


def checked_matrix(
    function: str, name: str, index: Tensor, value: Optional[Tensor], m: int, n: int
) -> SparseTensor:
    """Likewise, for the functions that take an index of [2, E] from their caller."""
    index = checked_pair(function, name, index)
    row, col = as_vector(function, name, index[0]), as_vector(function, name, index[1])
    rows = extent(function, name + "[0]", row, m, False)
    columns = extent(function, name + "[1]", col, n, False)
    if value is not None:
        value = as_values(function, value, col)
    return matrix(row, col, value, (rows, columns))


def as_pair(src: SparseTensor) -> Tuple[Tensor, Optional[Tensor]]:
    row, col, value = src.coo()
    return torch.stack([row, col]), value


def in_order(src: SparseTensor) -> SparseTensor:
    """With the columns of each row sorted too; see Note [Order of entries]."""
    out = src.copy()
    out.storage._sort_()
    return out


def entries_at(src: SparseTensor, at: Tensor) -> SparseTensor:
    row, col, value = src.coo()
    return matrix(
        row.index_select(0, at), col.index_select(0, at), pick(value, at), src.sparse_sizes()
    )


def has_cheap_pointers(src: SparseTensor, dim: int) -> bool:
    """Whether those of all rows, or columns, are there or cost about what the entries do."""
    is_cached = src.storage.has_rowptr() if dim == 0 else src.storage.has_colptr()
    return is_cached or src.sparse_size(dim) <= 32 * src.nnz() + (1 << 20)


def spans(src: SparseTensor, dim: int, lines: Tensor) -> Tuple[Tensor, Tensor]:
    """Where each of these rows, or columns, starts in CSR, or CSC, order; and its count."""
    storage = src.storage
    if has_cheap_pointers(src, dim):
        ptr = storage.rowptr() if dim == 0 else storage.colptr()
        start = ptr.index_select(0, lines)
        return start, ptr[1:].index_select(0, lines) - start
    index = storage.row() if dim == 0 else storage.col().index_select(0, storage.csr2csc())
    check_rising("SparseTensor", "row", index)
    start = torch.searchsorted(index, lines)
    return start, torch.searchsorted(index, lines, right=True) - start


def all_values(matrices: List[SparseTensor]) -> Optional[Tensor]:
    """End to end, with ones for a matrix that has none; or None if none has any."""
    like: Optional[Tensor] = None
    for each in matrices:
        if like is None:
            like = each.storage.value()
    if like is None:
        return None
    values: List[Tensor] = []
    for each in matrices:
        value = each.storage.value()
        values.append(like.new_ones(shape_with(each.nnz(), like)) if value is None else value)
    return torch.cat(values)

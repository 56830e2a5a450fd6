"""A range of rows, columns or features."""

from typing import Optional, Tuple

from torch import Tensor

from opwheel._torch.compiling import as_size

from ._checks import SparseInputError, as_dim, check_rising, extent
from ._entries import where
from ._parts import entries_at, has_cheap_pointers, matrix
from .tensor import SparseTensor


def _rows(src: SparseTensor, start: int, length: int) -> SparseTensor:
    storage = src.storage
    row = storage._row
    rowptr: Optional[Tensor] = None
    if has_cheap_pointers(src, 0):
        ptr = storage.rowptr()[start : start + length + 1]
        first, end = as_size(ptr[0]), as_size(ptr[-1])
        rowptr = ptr - first
    else:
        check_rising("narrow", "row", storage.row())
        first = as_size((storage.row() < start).sum())
        end = as_size((storage.row() < start + length).sum())
    value = storage.value()
    return SparseTensor(
        None if row is None else row[first:end] - start,
        rowptr,
        storage.col()[first:end],
        None if value is None else value[first:end],
        (length, src.sparse_size(1)),
        True,
        True,
    )


def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    """As `Tensor.narrow`. A range of rows shares its columns and values with `src`."""
    dim = as_dim("narrow", dim, src.dim())
    size = src.size(dim)
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or length > size - first:
        raise SparseInputError(
            f"narrow: start and length are {start} and {length}, but the size is {size}"
        )
    if dim == 0:
        return _rows(src, first, length)
    if dim > 1:
        return src.set_value(src._values(None).narrow(dim - 1, first, length), "coo")
    col = src.storage.col()
    row, col, value = entries_at(src, where((col >= first) & (col < first + length))).coo()
    return matrix(row, col - first, value, (src.sparse_size(0), length))


def __narrow_diag__(
    src: SparseTensor, start: Tuple[int, int], length: Tuple[int, int]
) -> SparseTensor:
    """One block of a matrix that `cat` has made along the diagonal."""
    rows = narrow(src, 0, start[0], length[0]).storage
    col = rows.col() - start[1]
    extent("__narrow_diag__", "col - start[1]", col, length[1], False)
    return SparseTensor(rows._row, rows._rowptr, col, rows._value, length, True, True)

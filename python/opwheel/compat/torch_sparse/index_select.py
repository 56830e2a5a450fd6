"""Rows, columns, features or entries by their numbers."""

from typing import Optional

from torch import Tensor

from opwheel import ops

from ._checks import as_dim, as_picks
from ._entries import may_fall, pick, runs
from ._parts import entries_at, matrix, spans
from .storage import get_layout
from .tensor import SparseTensor


def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    """As `Tensor.index_select`. A negative number counts from the end."""
    dim = as_dim("index_select", dim, src.dim())
    idx = as_picks("index_select", "idx", idx, src.size(dim), src.device())
    if dim > 1:
        return src.set_value(src._values(None).index_select(dim - 1, idx), "coo")
    storage = src.storage
    start, counts = spans(src, dim, idx)
    ptr, line, at = runs(start, counts)
    if dim == 0:
        col, value = storage.col().index_select(0, at), pick(storage.value(), at)
        out = SparseTensor(line, ptr, col, value, (idx.size(0), src.sparse_size(1)), True, True)
        out.storage._rowcount = counts
        return out
    at = storage.csr2csc().index_select(0, at)
    row, order = ops.index_sort(storage.row().index_select(0, at), src.sparse_size(0))
    value = pick(pick(storage.value(), at), order)
    out = matrix(row, line.index_select(0, order), value, (src.sparse_size(0), idx.size(0)))
    out.storage._colptr, out.storage._colcount, out.storage._csc2csr = ptr, counts, order
    return out


def index_select_nnz(src: SparseTensor, idx: Tensor, layout: Optional[str] = None) -> SparseTensor:
    """The matrix of these entries alone. With the layout "csc", they are counted by columns."""
    at = as_picks("index_select_nnz", "idx", idx, src.nnz(), src.device())
    if get_layout(layout) == "csc":
        at = src.storage.csr2csc().index_select(0, at)
    if may_fall(at):
        at = ops.index_sort(at, src.nnz())[0]
    return entries_at(src, at)

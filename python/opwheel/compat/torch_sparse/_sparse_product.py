"""A sparse matrix times another, with an entry wherever two entries meet.

The kernel leaves out a sum that is exactly 0. Here it stays, since degrees count it and since it
has a gradient.
"""

from typing import Optional

import torch
from torch import Tensor

from opwheel import ops
from opwheel._torch.compiling import is_transformed

from ._checks import SparseInputError
from ._entries import fits_int64, keys_of, pick, runs
from ._parts import has_cheap_pointers, matrix, spans
from .tensor import SparseTensor


def _by_kernel(
    left: SparseTensor, first: Optional[Tensor], right: SparseTensor, second: Optional[Tensor]
) -> SparseTensor:
    a, b, sizes = left.storage, right.storage, (left.sparse_size(0), right.sparse_size(1))
    rowptr, col, value = ops.spspmm_sum(
        a.rowptr(), a.col(), first, b.rowptr(), b.col(), second, sizes[1]
    )
    return SparseTensor(None, rowptr, col, value, sizes, True, True)


def _by_listing(
    left: SparseTensor, first: Optional[Tensor], right: SparseTensor, second: Optional[Tensor]
) -> SparseTensor:
    """It takes any dtype and size, but memory for each pair that meets."""
    _, ours, theirs = runs(*spans(right, 0, left.storage.col()))
    first, second = pick(first, ours), pick(second, theirs)
    row, col = left.storage.row().index_select(0, ours), right.storage.col().index_select(0, theirs)
    value = None if first is None or second is None else first * second
    return matrix(row, col, value, (left.sparse_size(0), right.sparse_size(1))).coalesce()


def _cannot_cancel(first: Tensor, second: Tensor) -> bool:
    if first.numel() == 0 or second.numel() == 0:
        return True
    lowest = first.detach().min()
    return bool((lowest > 0) & (lowest * second.detach().min() > 0))


def _keys(src: SparseTensor) -> Tensor:
    return keys_of(src.storage.row(), src.storage.col(), src.sparse_sizes())[0]


def sparse_product(left: SparseTensor, right: SparseTensor) -> SparseTensor:
    if left.dim() != 2 or right.dim() != 2 or left.sparse_size(1) != right.sparse_size(0):
        raise SparseInputError(
            f"spspmm: src and other must be [M, N] and [N, K], "
            f"but are {left.sizes()} and {right.sizes()}"
        )
    is_usual = has_cheap_pointers(left, 0) and has_cheap_pointers(right, 0)
    is_usual = is_usual and fits_int64((left.sparse_size(0), right.sparse_size(1)))
    if not left.has_value() and not right.has_value():
        return (
            _by_kernel(left, None, right, None)
            if is_usual
            else _by_listing(left, None, right, None)
        )

    first, second = left._values(right.dtype()), right._values(left.dtype())
    dtype = torch.promote_types(first.dtype, second.dtype)
    first, second = first.to(dtype), second.to(dtype)
    if not is_usual or first.is_complex() or is_transformed() or torch.jit.is_tracing():
        return _by_listing(left, first, right, second)
    out = _by_kernel(left, first, right, second)
    if _cannot_cancel(first, second):
        return out
    whole = _by_kernel(left, None, right, None)
    if whole.nnz() == out.nnz():
        return out
    if out.requires_grad():
        return _by_listing(left, first, right, second)
    value = first.new_zeros(whole.nnz())
    value[torch.searchsorted(_keys(whole), _keys(out))] = out._values(None)
    return whole.set_value_(value, "coo")

"""Products, place by place."""

# ruff: noqa: F811

from typing import Optional, Union

import torch
from torch import Tensor

from ._checks import SparseInputError
from ._elementwise import combine_, combined, common_sizes, from_entries, from_lines
from ._entries import keys_of, pick, where
from ._overload import overload
from ._parts import entries_at, matrix
from .tensor import SparseTensor


def _intersection(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    if src.has_value() and other.has_value() and src.dim() != other.dim():
        raise SparseInputError(f"mul: src is {src.sizes()}, but other is {other.sizes()}")
    src, other = src.coalesce(), other.coalesce()
    sizes = common_sizes(src, other)
    row = torch.cat([src.storage.row(), other.storage.row()])
    keys = keys_of(row, torch.cat([src.storage.col(), other.storage.col()]), sizes)[0]
    ours, theirs = keys[: src.nnz()], keys[src.nnz() :]
    partner = torch.searchsorted(theirs, ours)
    # A search past the last key finds -1, which is none.
    at = where(torch.cat([theirs, theirs.new_full([1], -1)]).index_select(0, partner) == ours)
    row, col, value = entries_at(src, at).coo()
    factor = pick(other.storage.value(), partner.index_select(0, at))
    if factor is not None:
        value = factor if value is None else value * factor
    return matrix(row, col, value, sizes)


@overload
def mul(src: SparseTensor, other: Tensor) -> SparseTensor:
    pass


@overload
def mul(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    pass


def mul(src: SparseTensor, other: Union[Tensor, SparseTensor]) -> SparseTensor:
    """Multiply by a column [M, 1, ...], a row [1, N, ...], or another sparse matrix of any size."""
    if isinstance(other, Tensor):
        return combined(src, from_lines("mul", src, other), True)
    elif isinstance(other, SparseTensor):
        return _intersection(src, other)
    else:
        raise SparseInputError(f"mul: other must be a Tensor or SparseTensor, but is {other}")


def mul_(src: SparseTensor, other: Tensor) -> SparseTensor:
    """Multiply by a column [M, 1, ...] or a row [1, N, ...], in place."""
    return combine_("mul_", src, from_lines("mul_", src, other), True)


def mul_nnz(src: SparseTensor, other: Tensor, layout: Optional[str] = None) -> SparseTensor:
    """Multiply the values by `other`. With the layout "csc", it is in the order of the columns."""
    return combined(src, from_entries("mul_nnz", src, other, layout), True)


def mul_nnz_(src: SparseTensor, other: Tensor, layout: Optional[str] = None) -> SparseTensor:
    """`mul_nnz`, in place."""
    return combine_("mul_nnz_", src, from_entries("mul_nnz_", src, other, layout), True)

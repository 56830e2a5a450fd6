"""Sums. A dense operand is added to the entries alone, and leaves the other places empty."""

# ruff: noqa: F811

from typing import Optional, Union

import torch
from torch import Tensor

from ._elementwise import combine_, combined, common_sizes, from_entries, from_lines
from ._overload import overload
from ._parts import all_values, matrix
from .tensor import SparseTensor


@overload
def add(src: SparseTensor, other: Tensor) -> SparseTensor:
    pass


@overload
def add(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    pass


def add(src: SparseTensor, other: Union[Tensor, SparseTensor]) -> SparseTensor:
    """Add a column [M, 1, ...], a row [1, N, ...], or another sparse matrix of any size."""
    if isinstance(other, Tensor):
        return combined(src, from_lines("add", src, other), False)
    elif isinstance(other, SparseTensor):
        row = torch.cat([src.storage.row(), other.storage.row()])
        col = torch.cat([src.storage.col(), other.storage.col()])
        return matrix(row, col, all_values([src, other]), common_sizes(src, other)).coalesce()
    else:
        raise NotImplementedError(f"add: other must be a Tensor or SparseTensor, but is {other}")


def add_(src: SparseTensor, other: Tensor) -> SparseTensor:
    """Add a column [M, 1, ...] or a row [1, N, ...], in place."""
    return combine_("add_", src, from_lines("add_", src, other), False)


def add_nnz(src: SparseTensor, other: Tensor, layout: Optional[str] = None) -> SparseTensor:
    """Add `other` to the values. With the layout "csc", it is in the order of the columns."""
    return combined(src, from_entries("add_nnz", src, other, layout), False)


def add_nnz_(src: SparseTensor, other: Tensor, layout: Optional[str] = None) -> SparseTensor:
    """`add_nnz`, in place."""
    return combine_("add_nnz_", src, from_entries("add_nnz_", src, other, layout), False)

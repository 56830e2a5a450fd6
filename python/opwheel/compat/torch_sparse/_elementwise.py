"""Adds to, or multiplies, the values that a matrix has."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError
from ._entries import common_dtype
from .storage import get_layout
from .tensor import SparseTensor


def _with_dims(tensor: Tensor, dims: int) -> Tensor:
    """Lines up the first dimensions, which run over the entries, and not the last."""
    for _ in range(dims - tensor.dim()):
        tensor = tensor.unsqueeze(1)
    return tensor


def from_lines(function: str, src: SparseTensor, other: Tensor) -> Tensor:
    """For each entry, the part of `other` that belongs to its row or to its column."""
    rows, columns = src.sparse_sizes()
    leading = list(other.shape[:2])
    if leading == [rows, 1] and src.storage.has_rowptr() and rows > 0:
        found = ops.gather_csr(other.squeeze(1), src.storage.rowptr())
    elif leading == [rows, 1]:
        found = other.squeeze(1).index_select(0, src.storage.row())
    elif leading == [1, columns]:
        found = other.squeeze(0).index_select(0, src.storage.col())
    else:
        raise SparseInputError(
            f"{function}: other must be [{rows}, 1, ...] or [1, {columns}, ...], "
            f"but is {list(other.shape)}"
        )
    return _with_dims(found, src.dim() - 1)


def from_entries(function: str, src: SparseTensor, other: Tensor, layout: Optional[str]) -> Tensor:
    """`other` in the order of the entries, unless it is the same for all of them."""
    by_columns = get_layout(layout) == "csc"
    if other.dim() < src.dim() - 1 or other.size(0) == 1:
        return other
    if other.size(0) != src.nnz():
        raise SparseInputError(
            f"{function}: other must have a row for each of the {src.nnz()} entries, "
            f"but has the shape {list(other.shape)}"
        )
    return other.index_select(0, src.storage.csc2csr()) if by_columns else other


def combined(src: SparseTensor, other: Tensor, multiply: bool) -> SparseTensor:
    value = _with_dims(src._values(other.dtype), other.dim())
    other = other.to(common_dtype(value, other))
    value = value.to(other.dtype)
    return src.copy().set_value_(value * other if multiply else value + other, "coo")


def combine_(function: str, src: SparseTensor, other: Tensor, multiply: bool) -> SparseTensor:
    value = src.storage.value()
    if value is None:
        return src.set_value_(combined(src, other, multiply).storage.value(), "coo")
    if other.dim() > value.dim() or not torch.can_cast(other.dtype, value.dtype):
        raise SparseInputError(
            f"{function}: values of {value.dtype} and the shape {list(value.shape)} cannot hold "
            f"the result, since other is {other.dtype} and gives {list(other.shape)}"
        )
    if multiply:
        value.mul_(other)
    else:
        value.add_(other)
    return src


def common_sizes(src: SparseTensor, other: SparseTensor) -> Tuple[int, int]:
    first, second = src.sparse_sizes(), other.sparse_sizes()
    return max(first[0], second[0]), max(first[1], second[1])

"""Matrix products."""

# ruff: noqa: F811

from typing import Optional, Tuple, Union

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError
from ._entries import common_dtype
from ._overload import overload
from ._sparse_product import sparse_product
from .tensor import SparseTensor


def _operands(src: SparseTensor, other: Tensor) -> Tuple[Tensor, Tensor, Optional[Tensor], Tensor]:
    rowptr, col, value = src.csr()
    if value is not None and value.dtype != other.dtype:
        dtype = common_dtype(other, value)
        value, other = value.to(dtype), other.to(dtype)
    return rowptr, col, value, other


def spmm(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    """`matmul` with a dense operand."""
    rowptr, col, value, dense = _operands(src, other)
    return ops.spmm(rowptr, col, value, dense, reduce)


def spmm_sum(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "sum")


def spmm_mean(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "mean")


def spmm_min(src: SparseTensor, other: Tensor) -> Tuple[Tensor, Tensor]:
    """The least products, and the entry of each."""
    return torch.ops.opwheel.spmm_min(*_operands(src, other))


def spmm_max(src: SparseTensor, other: Tensor) -> Tuple[Tensor, Tensor]:
    """The greatest products, and the entry of each."""
    return torch.ops.opwheel.spmm_max(*_operands(src, other))


def spspmm(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    """`matmul` with a sparse operand."""
    message = f"spspmm: reduce must be sum, but is '{reduce}'"
    if reduce in ("mean", "min", "max"):
        raise NotImplementedError(message)
    if reduce not in ("sum", "add"):
        raise SparseInputError(message)
    return sparse_product(src, other)


def spspmm_sum(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    return sparse_product(src, other)


spmm_add, spspmm_add = spmm_sum, spspmm_sum


@overload
def matmul(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    pass


@overload
def matmul(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    pass


def matmul(
    src: SparseTensor, other: Union[Tensor, SparseTensor], reduce: str = "sum"
) -> Union[Tensor, SparseTensor]:
    """Reduce `value[e] * other[col[e]]` over the entries e of each row.

    Args:
        src: [M, N].
        other: Dense, [..., N, K], where rows past N are ignored; or sparse, [N, K].
        reduce: "sum" (or "add"); for a dense operand also "mean", "min" or "max".

    Returns:
        [..., M, K], dense or sparse as `other` is.
    """
    if isinstance(other, Tensor):
        return spmm(src, other, reduce)
    elif isinstance(other, SparseTensor):
        return spspmm(src, other, reduce)
    else:
        raise SparseInputError(f"matmul: other must be a Tensor or SparseTensor, but is {other}")

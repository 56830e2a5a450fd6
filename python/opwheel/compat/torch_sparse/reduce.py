"""Reductions over the entries. Empty places take no part, and an empty row or column gives 0."""

from typing import Optional

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError, as_dim
from .tensor import SparseTensor


def _of_values(value: Tensor, dim: int, reduce: str) -> Tensor:
    if reduce == "min":
        return value.min(dim)[0]
    if reduce == "max":
        return value.max(dim)[0]
    return value.mean(dim) if reduce == "mean" else value.sum(dim)


def _of_all(value: Tensor, reduce: str) -> Tensor:
    if reduce in ("min", "max"):
        return value.min() if reduce == "min" else value.max()
    return value.mean() if reduce == "mean" else value.sum()


def reduction(src: SparseTensor, dim: Optional[int] = None, reduce: str = "sum") -> Tensor:
    """`reduce` is "sum" (or "add"), "mean", "min" or "max". Without `dim`, it gives one number."""
    if reduce not in ("sum", "add", "mean", "min", "max"):
        raise SparseInputError(
            f"reduction: reduce must be sum, mean, min or max, but is '{reduce}'"
        )
    storage, value, sums = src.storage, src.storage.value(), reduce in ("sum", "add")
    if dim is not None:
        dim = as_dim(reduce, dim, src.dim())
    if value is None:
        if dim is None:
            counts = torch.full((), src.nnz(), dtype=torch.int64, device=src.device())
        else:
            counts = storage.colcount() if dim == 0 else storage.rowcount()
        return (counts if sums else counts > 0).to(src.dtype())
    if dim is None:
        return _of_all(value, reduce)
    if dim == 0:
        return ops.scatter(value, storage.col(), 0, None, src.sparse_size(1), reduce)
    if dim == 1:
        return ops.segment_csr(value, storage.rowptr(), None, reduce)
    return _of_values(value, dim - 1, reduce)


def sum(src: SparseTensor, dim: Optional[int] = None) -> Tensor:
    return reduction(src, dim, "sum")


def mean(src: SparseTensor, dim: Optional[int] = None) -> Tensor:
    return reduction(src, dim, "mean")


def min(src: SparseTensor, dim: Optional[int] = None) -> Tensor:
    return reduction(src, dim, "min")


def max(src: SparseTensor, dim: Optional[int] = None) -> Tensor:
    return reduction(src, dim, "max")

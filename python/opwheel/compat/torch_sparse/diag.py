"""Diagonals. Diagonal `k` holds the places whose column is their row plus k."""

from typing import List, Optional

import torch
from torch import Tensor

from opwheel import ops

from ._checks import SparseInputError
from ._entries import common_dtype, shape_with, where
from ._parts import entries_at, in_order, matrix
from .tensor import SparseTensor


def _less(counts: Optional[Tensor], index: Tensor, gone: Tensor) -> Optional[Tensor]:
    if counts is None:
        return None
    lines = index[gone]
    return counts.index_add(0, lines, torch.full_like(lines, -1))


def _merge(entries: Tensor, at: Tensor, diagonal: Tensor, diagonal_at: Tensor) -> Tensor:
    out = entries.new_empty(shape_with(at.size(0) + diagonal_at.size(0), entries))
    out[at] = entries
    out[diagonal_at] = diagonal
    return out


def _check_broadcast(values: Tensor, value: Tensor, length: int) -> None:
    shape = shape_with(length, value)
    for i in range(-values.dim(), 0):
        if values.size(i) != 1 and (i < -len(shape) or values.size(i) != shape[i]):
            raise SparseInputError(
                f"set_diag: values must fit the shape {shape}, but is {list(values.shape)}"
            )


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    """Without the entries on diagonal `k`."""
    row, col, _ = src.coo()
    gone = row == col if k == 0 else col - row == k
    out = entries_at(src, where(~gone))
    out.storage._rowcount = _less(src.storage._rowcount, row, gone)
    out.storage._colcount = _less(src.storage._colcount, col, gone)
    return out


def set_diag(src: SparseTensor, values: Optional[Tensor] = None, k: int = 0) -> SparseTensor:
    """With one entry at each place of diagonal `k`, which holds `values` or else 1."""
    rest = in_order(remove_diag(src, k))
    row, col, value = rest.coo()
    is_old = ops.non_diag_mask(row, col, src.sparse_size(0), src.sparse_size(1), k)
    old, new = where(is_old), where(~is_old)
    steps = torch.arange(new.size(0), device=row.device)
    if values is not None:
        value = rest._values(values.dtype)
        _check_broadcast(values, value, new.size(0))
        dtype = common_dtype(value, values)
        value = _merge(value.to(dtype), old, values.to(value.device, dtype), new)
    elif value is not None:
        value = _merge(value, old, value.new_ones(()), new)
    row, col = _merge(row, old, steps + max(-k, 0), new), _merge(col, old, steps + max(k, 0), new)
    return matrix(row, col, value, src.sparse_sizes())


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    """As `set_diag`, with one number. A matrix without values stays so if that is 1."""
    if fill_value == 1:
        return set_diag(src, None, k)
    holds_fractions = src.is_floating_point() or src._values(None).is_complex()
    dtype = src.dtype() if holds_fractions or fill_value % 1 == 0 else torch.float32
    return set_diag(src, torch.full([1], fill_value, dtype=dtype, device=src.device()), k)


def get_diag(src: SparseTensor) -> Tensor:
    """The main diagonal of what `to_dense` gives."""
    row, col, _ = src.coo()
    diagonal = entries_at(src, where(row == col))
    value = diagonal._values(None)
    out = value.new_zeros(shape_with(min(src.sparse_size(0), src.sparse_size(1)), value))
    places: List[Optional[Tensor]] = [diagonal.storage.col()]
    return out.index_put_(places, value, src.has_value())  # type: ignore[arg-type]

"""A CSR matrix times a dense one."""

from typing import Optional

import torch
from torch import Tensor

from .._torch.compiling import is_transformed


def _may_need_gradient(value: Optional[Tensor], dense: Tensor) -> bool:
    """If one is wanted after all, it finds the winners anew."""
    # A trace keeps the path that it saw, and may be trained later.
    if torch.jit.is_tracing() or is_transformed():
        return True
    wanted = dense.requires_grad or (value is not None and value.requires_grad)
    return wanted and torch.is_grad_enabled()


def spmm(
    rowptr: Tensor, col: Tensor, value: Optional[Tensor], dense: Tensor, reduce: str = "sum"
) -> Tensor:
    """Reduce `value[e] * dense[..., col[e], :]` over the entries e of each row.

    Args:
        rowptr: [M + 1]; row i has the entries from `rowptr[i]` up to `rowptr[i + 1]`.
        col: [E], the column of each entry.
        value: [E], in the dtype of `dense`; or None for ones.
        dense: [..., N, K]. For a sum or mean it may be complex.
        reduce: "sum" (or "add"), "mean", "min" or "max". A mean divides by the row's count of
            entries.

    Returns:
        [..., M, K]. An empty row gives 0.
    """
    if reduce in ("sum", "add"):
        return torch.ops.opwheel.spmm_sum(rowptr, col, value, dense)
    if reduce == "mean":
        return torch.ops.opwheel.spmm_mean(rowptr, col, value, dense)
    if reduce in ("min", "max") and not _may_need_gradient(value, dense):
        return torch.ops.opwheel._spmm_extreme(rowptr, col, value, dense, reduce == "max")
    if reduce == "min":
        return torch.ops.opwheel.spmm_min(rowptr, col, value, dense)[0]
    if reduce == "max":
        return torch.ops.opwheel.spmm_max(rowptr, col, value, dense)[0]
    raise ValueError(f"opwheel::spmm: reduce must be sum, mean, min or max, but is '{reduce}'")

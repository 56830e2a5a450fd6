"""Reductions over runs of neighbouring elements."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from .._torch.out import store, try_to_update


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    """Sum each segment. See `segment_coo` for the arguments."""
    if out is not None and try_to_update("segment_sum_coo", src, index, -1, out):
        return out
    return store(
        "segment_sum_coo", torch.ops.opwheel.segment_sum_coo(src, index, out, dim_size), out
    )


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    """Average each segment; integers round towards 0. See `segment_coo` for the arguments."""
    if out is not None and try_to_update("segment_mean_coo", src, index, -1, out):
        return out
    return store(
        "segment_mean_coo", torch.ops.opwheel.segment_mean_coo(src, index, out, dim_size), out
    )


def segment_min_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's smallest value and its position. See `segment_coo` for the arguments."""
    values, arg = torch.ops.opwheel.segment_min_coo(src, index, out, dim_size)
    return store("segment_min_coo", values, out), arg


def segment_max_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's largest value and its position. See `segment_coo` for the arguments."""
    values, arg = torch.ops.opwheel.segment_max_coo(src, index, out, dim_size)
    return store("segment_max_coo", values, out), arg


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the elements of `src` that share a value of the sorted `index`.

    Args:
        src: The values, of a floating, integer or bool dtype; for a sum or mean also complex.
        index: The segment of each value, sorted along its last dimension, which is the one that is
            reduced. It lines up with the leading dimensions of `src` and is broadcast.
        out: Takes part in the reduction, and receives the result.
        dim_size: The count of segments. By default, that of `out` or else `index.max() + 1`.
        reduce: "sum" (or "add"), "mean", "min" or "max".
    """
    if reduce in ("sum", "add"):
        return segment_sum_coo(src, index, out, dim_size)
    if reduce == "mean":
        return segment_mean_coo(src, index, out, dim_size)
    # Without the positions, which are as large as `out`.
    if (
        out is not None
        and reduce in ("min", "max")
        and try_to_update(f"segment_{reduce}_coo", src, index, -1, out)
    ):
        return out
    if reduce == "min":
        return segment_min_coo(src, index, out, dim_size)[0]
    if reduce == "max":
        return segment_max_coo(src, index, out, dim_size)[0]
    raise ValueError(
        f"opwheel::segment_coo: reduce must be sum, mean, min or max, but is '{reduce}'"
    )


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Sum each segment. See `segment_csr` for the arguments."""
    return store("segment_sum_csr", torch.ops.opwheel.segment_sum_csr(src, indptr), out)


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Average each segment; integers round towards 0. See `segment_csr` for the arguments."""
    return store("segment_mean_csr", torch.ops.opwheel.segment_mean_csr(src, indptr), out)


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's smallest value and its position. See `segment_csr` for the arguments."""
    values, arg = torch.ops.opwheel.segment_min_csr(src, indptr)
    return store("segment_min_csr", values, out), arg


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's largest value and its position. See `segment_csr` for the arguments."""
    values, arg = torch.ops.opwheel.segment_max_csr(src, indptr)
    return store("segment_max_csr", values, out), arg


def segment_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the elements of `src` from `indptr[i]` up to `indptr[i + 1]`, for each i.

    Args:
        src: The values, as for `segment_coo`. Those in no segment are ignored.
        indptr: Rising offsets along its last dimension, which is the one that is reduced. It lines
            up with the leading dimensions of `src` and is broadcast.
        out: Is overwritten with the result.
        reduce: "sum" (or "add"), "mean", "min" or "max".
    """
    if reduce in ("sum", "add"):
        return segment_sum_csr(src, indptr, out)
    if reduce == "mean":
        return segment_mean_csr(src, indptr, out)
    if reduce == "min":
        return segment_min_csr(src, indptr, out)[0]
    if reduce == "max":
        return segment_max_csr(src, indptr, out)[0]
    raise ValueError(
        f"opwheel::segment_csr: reduce must be sum, mean, min or max, but is '{reduce}'"
    )


segment_add_coo = segment_sum_coo
segment_add_csr = segment_sum_csr

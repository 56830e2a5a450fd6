"""The segment ops that differ from torch_scatter's, most in what `out` means."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops
from opwheel._torch.out import store


def _start_of(op: str, result: Tensor, out: Tensor) -> Tensor:
    """A copy, since a gradient may need the values that `out` has now."""
    if out.shape != result.shape or out.dtype != result.dtype:
        raise RuntimeError(
            f"opwheel::{op}: out must be {result.dtype} of shape {list(result.shape)}, "
            f"but is {out.dtype} of shape {list(out.shape)}"
        )
    return out.clone()


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Sum each segment, and add that to `out`."""
    sums = ops.segment_sum_csr(src, indptr)
    if out is None:
        return sums
    return store("segment_sum_csr", _start_of("segment_sum_csr", sums, out) + sums, out)


def _against_out(
    op: str, found: Tuple[Tensor, Tensor], none: int, out: Tensor
) -> Tuple[Tensor, Tensor]:
    values, arg = found
    start = _start_of(op, values, out)
    wins = (values < start if op == "segment_min_csr" else values > start) & (arg != none)
    return store(op, torch.where(wins, values, start), out), arg.masked_fill(~wins, none)


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's smallest value and its position. `out` takes part, and wins a tie."""
    found = ops.segment_min_csr(src, indptr)
    if out is None:
        return found
    return _against_out("segment_min_csr", found, src.size(indptr.dim() - 1), out)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's largest value and its position. `out` takes part, and wins a tie."""
    found = ops.segment_max_csr(src, indptr)
    if out is None:
        return found
    return _against_out("segment_max_csr", found, src.size(indptr.dim() - 1), out)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None, reduce: str = "sum"
) -> Tensor:
    """As `opwheel.ops.segment_csr`, but `out` takes part in a sum, a minimum or a maximum."""
    if reduce in ("sum", "add"):
        return segment_sum_csr(src, indptr, out)
    if reduce == "min":
        return segment_min_csr(src, indptr, out)[0]
    if reduce == "max":
        return segment_max_csr(src, indptr, out)[0]
    return ops.segment_csr(src, indptr, out, reduce)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    """Average each segment. Only an empty one keeps its value in `out`."""
    if out is None:
        return ops.segment_mean_coo(src, index, None, dim_size)
    segments = out.size(index.dim() - 1)
    means = ops.segment_mean_coo(src, index, None, segments)
    counts = ops.segment_sum_coo(torch.ones_like(index), index, None, segments)
    is_empty = (counts == 0).view(list(counts.shape) + [1] * (src.dim() - index.dim()))
    start = _start_of("segment_mean_coo", means, out)
    return store("segment_mean_coo", torch.where(is_empty, start, means), out)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    """As `opwheel.ops.segment_coo`, but `out` takes no part in a mean."""
    if reduce == "mean":
        return segment_mean_coo(src, index, out, dim_size)
    return ops.segment_coo(src, index, out, dim_size, reduce)


def gather_coo(src: Tensor, index: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """As `opwheel.ops.gather_coo`, but `index` need not be sorted."""
    picked = torch.ops.opwheel._gather(src, index, index.dim() - 1, None, False)
    return store("gather_coo", picked, out)


segment_add_csr = segment_sum_csr

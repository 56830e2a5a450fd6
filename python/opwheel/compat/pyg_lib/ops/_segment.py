"""The segment ops that differ from torch_scatter's in what `out` means."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from opwheel import ops
from opwheel._torch.out import store, try_to_update


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Sum each segment, and add that to `out`."""
    return store("segment_sum_csr", torch.ops.opwheel.segment_sum_csr(src, indptr, out), out)


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's smallest value and its position. `out` takes part, and wins a tie."""
    values, arg = torch.ops.opwheel.segment_min_csr(src, indptr, out)
    return store("segment_min_csr", values, out), arg


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None
) -> Tuple[Tensor, Tensor]:
    """Each segment's largest value and its position. `out` takes part, and wins a tie."""
    values, arg = torch.ops.opwheel.segment_max_csr(src, indptr, out)
    return store("segment_max_csr", values, out), arg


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
    if out is not None and try_to_update("_segment_mean_coo", src, index, -1, out):
        return out
    means = torch.ops.opwheel._segment_mean_coo(src, index, out, dim_size)
    return store("segment_mean_coo", means, out)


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


segment_add_csr = segment_sum_csr

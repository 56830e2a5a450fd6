"""Statistics of groups, built from the scatter ops. 16-bit floats are computed in float32."""

from typing import Optional

import torch
from torch import Tensor

from .._compiling import is_recorded
from .._out import store
from ._dtypes import as_wide_float


def _widened(op: str, src: Tensor) -> Tensor:
    if not src.is_floating_point():
        raise ValueError(f"opwheel::{op}: src must be of a floating dtype, but is {src.dtype}")
    return as_wide_float(src)


def _to_members(per_group: Tensor, index: Tensor, dim: int) -> Tensor:
    return torch.ops.opwheel._gather(per_group, index, dim, None, False)


def _may_overwrite(temporary: Tensor) -> bool:
    """Autograd may need it, now or when a recorded model is trained."""
    return not temporary.requires_grad and not is_recorded()


def _minus(src: Tensor, per_group: Tensor, index: Tensor, dim: int) -> Tensor:
    """Here and below, working in place spares temporaries of the size of `src`."""
    negated = _to_members(-per_group, index, dim)
    return negated.add_(src) if _may_overwrite(negated) else negated + src


def _minus_group_max(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> Tensor:
    # The shift cancels out, so it needs no gradient.
    largest = torch.ops.opwheel.scatter_max(src.detach(), index, dim, None, dim_size)[0]
    return _minus(src, largest, index, dim)


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None
) -> Tensor:
    """Softmax within each group, shaped like `src`. See `scatter` for the arguments."""
    weights = _minus_group_max(_widened("scatter_softmax", src), index, dim, dim_size).exp_()
    totals = torch.ops.opwheel.scatter_sum(weights, index, dim, None, dim_size)
    totals = _to_members(totals, index, dim)
    return (weights.div_(totals) if _may_overwrite(weights) else weights / totals).to(src.dtype)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: Optional[int] = None
) -> Tensor:
    """The logarithm of `scatter_softmax`; `eps` is added to each group's sum."""
    shifted = _minus_group_max(_widened("scatter_log_softmax", src), index, dim, dim_size)
    totals = torch.ops.opwheel.scatter_sum(shifted.exp(), index, dim, None, dim_size)
    return _minus(shifted, (totals + eps).log(), index, dim).to(src.dtype)


def _exp_or_zero(shifted: Tensor) -> Tensor:
    """0 for NaN. It overwrites `shifted`."""
    if _may_overwrite(shifted):
        return shifted.exp_().nan_to_num_(0.0)
    return shifted.masked_fill_(shifted.isnan(), float("-inf")).exp_()


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    eps: float = 1e-12,
) -> Tensor:
    """log(sum(exp(src))) over each group and its value in `out`. See `scatter` for the arguments.

    NaN is skipped. A group with nothing above -inf gives 0, or keeps its value in `out`.
    """
    values = _widened("scatter_logsumexp", src)
    initial = None if out is None else out.to(values.dtype, copy=True)
    shift = torch.ops.opwheel.scatter_max(values, index, dim, initial, dim_size)[0].detach()
    start = None if initial is None else (initial - shift).nan_to_num(0.0).exp()
    totals = torch.ops.opwheel.scatter_sum(
        _exp_or_zero(_minus(values, shift, index, dim)), index, dim, start, dim_size
    )
    empty = totals == 0
    result = (totals.masked_fill(empty, 1.0) + eps).log().masked_fill(empty, 0.0) + shift
    return store("scatter_logsumexp", result.to(src.dtype), out)


def _squared_deviations(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> Tensor:
    mean = torch.ops.opwheel.scatter_mean(src, index, dim, None, dim_size)
    return _minus(src, mean, index, dim).pow_(2)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group. See `scatter` for the arguments.

    `out` is added to the sums of squares. `unbiased` divides by one less than the count.
    """
    values = _widened("scatter_std", src)
    initial = None if out is None else out.to(values.dtype, copy=True)
    groups = dim_size if out is None else out.size(dim)
    squares = torch.ops.opwheel.scatter_sum(
        _squared_deviations(values, index, dim, groups), index, dim, initial, groups
    )
    counts = torch.ops.opwheel.scatter_sum(torch.ones_like(values), index, dim, None, groups)
    # The 1e-6 is upstream's, and trained models have seen it.
    divisor = (counts - int(unbiased)).clamp(min=1.0) + 1e-6
    # The root has no slope at 0, so a group without spread gets the gradient 0 and not NaN.
    flat = squares == 0
    result = (squares.masked_fill(flat, 1.0) / divisor).sqrt().masked_fill(flat, 0.0)
    return store("scatter_std", result.to(src.dtype), out)

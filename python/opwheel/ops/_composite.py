"""Statistics of groups, built from the scatter ops. 16-bit floats are computed in float32."""

from typing import Optional

import torch
from torch import Tensor

from .._torch.compiling import is_plain_eager
from .._torch.out import find_updates, store
from ._dtypes import as_wide_float


def _widened(op: str, src: Tensor) -> Tensor:
    if not src.is_floating_point():
        raise ValueError(f"opwheel::{op}: src must be of a floating dtype, but is {src.dtype}")
    return as_wide_float(src)


def _to_members(per_group: Tensor, index: Tensor, dim: int) -> Tensor:
    return torch.ops.opwheel._gather(per_group, index, dim, None, False)


def _may_overwrite(temporary: Tensor) -> bool:
    """Autograd may need it, now or when a recorded model is trained, and so may a checkpoint."""
    return is_plain_eager() and not temporary.requires_grad


def _minus(src: Tensor, temporary: Tensor) -> Tensor:
    """Here and below, working in place spares temporaries of the size of `src`."""
    if _may_overwrite(temporary) and not src.requires_grad:
        return temporary.neg_().add_(src)
    return src - temporary


def _exp(temporary: Tensor) -> Tensor:
    return temporary.exp_() if is_plain_eager() else temporary.exp()


def _minus_group_max(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> Tensor:
    # The shift cancels out, so it needs no gradient.
    return _minus(src, torch.ops.opwheel._max_of_group(src.detach(), index, dim, dim_size))


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None
) -> Tensor:
    """Softmax within each group, shaped like `src`. See `scatter` for the arguments."""
    weights = _exp(_minus_group_max(_widened("scatter_softmax", src), index, dim, dim_size))
    totals = torch.ops.opwheel._sum_of_group(weights, index, dim, dim_size)
    return (weights.div_(totals) if _may_overwrite(weights) else weights / totals).to(src.dtype)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: Optional[int] = None
) -> Tensor:
    """The logarithm of `scatter_softmax`; `eps` is added to each group's sum."""
    shifted = _minus_group_max(_widened("scatter_log_softmax", src), index, dim, dim_size)
    totals = torch.ops.opwheel._sum_of_group(shifted.exp(), index, dim, dim_size)
    # A total is at least 1, unless the group is all -inf and so has no softmax.
    if _may_overwrite(totals):
        logarithms = torch.threshold_(totals, 0.0, float("nan")).add_(eps).log_()
    else:
        logarithms = (totals + eps).log().masked_fill(totals == 0, float("nan"))
    return _minus(shifted, logarithms).to(src.dtype)


def _as_shift(largest: Tensor) -> Tensor:
    """An infinite one would make NaN of its group."""
    return largest.detach().masked_fill(~largest.isfinite(), 0.0)


def _log_of_total(totals: Tensor, shift: Tensor, eps: float) -> Tensor:
    """A total is at least 1, unless all its terms were -inf. Those get the gradient 0."""
    vanishes = totals < 0.5
    logarithms = (totals.masked_fill(vanishes, 1.0) + eps).log() + shift
    return logarithms.masked_fill(vanishes, float("-inf"))


def _try_to_update_logsumexp(src: Tensor, index: Tensor, dim: int, out: Tensor, eps: float) -> bool:
    """As `try_to_update`."""
    if not torch.jit.is_scripting():
        updates = find_updates("scatter_max", src, index, dim, out)
        if updates is None:
            return False
        shift, places = _as_shift(as_wide_float(updates[0])), updates[1]
        totals = torch.ops.opwheel._sum_of_group((src - shift).exp(), index, dim, out.size(dim))
        totals = totals + (out.gather(dim, places) - shift).exp()
        out.scatter_(dim, places, _log_of_total(totals, shift, eps).to(out.dtype))
        return True
    else:
        return False


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    eps: float = 1e-12,
) -> Tensor:
    """log(sum(exp(src))) over each group and its value in `out`. See `scatter` for the arguments.

    An empty group gives 0, or keeps its value in `out`.
    """
    values = _widened("scatter_logsumexp", src)
    if out is not None and _try_to_update_logsumexp(src, index, dim, out, eps):
        return out
    initial = None if out is None else out.to(values.dtype, copy=True)
    shift = _as_shift(torch.ops.opwheel.scatter_max(values, index, dim, initial, dim_size)[0])
    start = None if initial is None else (initial - shift).exp()
    terms = _exp(_minus(values, _to_members(shift, index, dim)))
    # Too little to change a sum, but it tells a group of -inf from an empty one.
    tiny = 1e-36
    terms = terms.clamp_min_(tiny) if _may_overwrite(terms) else terms.masked_fill(terms == 0, tiny)
    totals = torch.ops.opwheel.scatter_sum(terms, index, dim, start, dim_size)
    result = _log_of_total(totals, shift, eps)
    if out is None:
        result = result.masked_fill(totals == 0, 0.0)
    return store("scatter_logsumexp", result.to(src.dtype), out)


def _squared_deviations(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> Tensor:
    """In float64, which holds the square of any float32."""
    values = src.double()
    mean = torch.ops.opwheel.scatter_mean(values, index, dim, None, dim_size)
    deviations = _minus(values, _to_members(mean, index, dim))
    return deviations.pow_(2) if _may_overwrite(deviations) else deviations * deviations


def _std(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Optional[Tensor],
    dim_size: Optional[int],
    unbiased: bool,
    eps: float,
) -> Tensor:
    """`eps` is added to each count."""
    values = _widened("scatter_std", src)
    initial = None if out is None else out.to(torch.float64, copy=True)
    groups = dim_size if out is None else out.size(dim)
    squares = torch.ops.opwheel.scatter_sum(
        _squared_deviations(values, index, dim, groups), index, dim, initial, groups
    )
    counts = torch.ops.opwheel.scatter_sum(torch.ones_like(values), index, dim, None, groups)
    divisor = (counts - int(unbiased)).clamp(min=1.0) + eps
    # The root has no slope at 0, so a group without spread gets the gradient 0 and not NaN.
    flat = squares == 0
    result = (squares.masked_fill(flat, 1.0) / divisor).sqrt().masked_fill(flat, 0.0)
    return store("scatter_std", result.to(src.dtype), out)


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
    # The 1e-6 is upstream's, and trained models have seen it.
    return _std(src, index, dim, out, dim_size, unbiased, 1e-6)

"""Reductions by an index in any order."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from .._torch.out import store, try_to_update


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tensor:
    """Sum each group. See `scatter` for the arguments."""
    if out is not None and try_to_update("scatter_sum", src, index, dim, out):
        return out
    return store("scatter_sum", torch.ops.opwheel.scatter_sum(src, index, dim, out, dim_size), out)


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tensor:
    """Average each group; integers round down. See `scatter` for the arguments."""
    if out is not None and try_to_update("scatter_mean", src, index, dim, out):
        return out
    return store(
        "scatter_mean", torch.ops.opwheel.scatter_mean(src, index, dim, out, dim_size), out
    )


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tensor:
    """Multiply each group; an empty one gives 1. See `scatter` for the arguments."""
    if out is not None and try_to_update("scatter_mul", src, index, dim, out):
        return out
    # The gradient needs the values that `out` has now.
    initial = None if out is None else out.clone()
    return store(
        "scatter_mul", torch.ops.opwheel.scatter_mul(src, index, dim, initial, dim_size), out
    )


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tuple[Tensor, Tensor]:
    """The smallest value of each group, and its position along `dim`.

    The first of a tie wins, and NaN is skipped. A group without a winner gives 0, or its value
    in `out`, and the position `src.size(dim)`. See `scatter` for the arguments.
    """
    values, arg = torch.ops.opwheel.scatter_min(src, index, dim, out, dim_size)
    return store("scatter_min", values, out), arg


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tuple[Tensor, Tensor]:
    """The largest value of each group, and its position along `dim`.

    The first of a tie wins, and NaN is skipped. A group without a winner gives 0, or its value
    in `out`, and the position `src.size(dim)`. See `scatter` for the arguments.
    """
    values, arg = torch.ops.opwheel.scatter_max(src, index, dim, out, dim_size)
    return store("scatter_max", values, out), arg


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the elements of `src` that share a value of `index`, along `dim`.

    Args:
        src: The values, of a floating, integer or bool dtype; for a sum or mean also complex.
        index: The group of each value, int64 or int32. A one-dimensional index lies along `dim`;
            any other lines up with the leading dimensions of `src` and is broadcast.
        dim: The dimension to reduce.
        out: Takes part in the reduction, and receives the result. A mean is (out + sum) / count.
        dim_size: The count of groups. By default, that of `out` or else `index.max() + 1`.
        reduce: "sum" (or "add"), "mul", "mean", "min" or "max".

    Returns:
        A tensor shaped like `src`, but with one element for each group along `dim`.
    """
    if reduce in ("sum", "add"):
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    # Without the positions, which are as large as `out`.
    if (
        out is not None
        and reduce in ("min", "max")
        and try_to_update("scatter_" + reduce, src, index, dim, out)
    ):
        return out
    if reduce == "min":
        return scatter_min(src, index, dim, out, dim_size)[0]
    if reduce == "max":
        return scatter_max(src, index, dim, out, dim_size)[0]
    raise ValueError(
        f"opwheel::scatter: reduce must be sum, mul, mean, min or max, but is '{reduce}'"
    )


scatter_add = scatter_sum

"""The statistics of groups that differ from torch_scatter's."""

from typing import Optional

import torch
from torch import Tensor

from opwheel import ops
from opwheel._torch.out import store
from opwheel.ops._composite import _std


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None, eps: float = 1e-12
) -> Tensor:
    """As `opwheel.ops.scatter_log_softmax`, with the last two arguments swapped."""
    return ops.scatter_log_softmax(src, index, dim, eps, dim_size)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    eps: float = 1e-12,
) -> Tensor:
    """log(sum(exp(src))) over each group. An empty one gives 0, or keeps its value in `out`."""
    if out is None:
        return ops.scatter_logsumexp(src, index, dim, None, dim_size, eps)
    ones = torch.ones_like(src, dtype=torch.int64)
    counts = ops.scatter_sum(ones, index, dim, torch.zeros_like(out, dtype=torch.int64))
    # -inf adds nothing to a group.
    start = out.masked_fill(counts > 0, float("-inf"))
    return store("scatter_logsumexp", ops.scatter_logsumexp(src, index, dim, start, None, eps), out)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    unbiased: bool = True,
) -> Tensor:
    """As `opwheel.ops.scatter_std`, without the 1e-6 that torch_scatter adds to each count."""
    return _std(src, index, dim, out, dim_size, unbiased, 0.0)

"""What PyTorch Geometric's own functions do during an export."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from .. import ops
from .._torch.compiling import as_size, is_recorded
from ._catalog import Form


def _count_of(index: Tensor) -> int:
    """As int(index.max()) + 1, but not fixed at the example's."""
    return as_size(torch.cat([index.long() + 1, index.new_zeros(1).long()]).max())


def _extreme_by_torch(rows: Tensor, index: Tensor, count: int, how: str) -> Tensor:
    """The older exporter has no include_self=False, and the runtime's extremes pass over NaN."""
    shape = count, *rows.shape[1:]
    index = index.long().view(-1, *[1] * (rows.dim() - 1)).expand_as(rows)
    least = rows.new_zeros(shape) + (-torch.inf if how == "max" else torch.inf)
    extremes = least.scatter_reduce(0, index, rows, f"a{how}")
    # Below 0 for a group with members, and NaN for one with a NaN.
    marks = rows.new_zeros(shape).scatter_add(0, index, torch.where(rows.isnan(), rows, -1))
    return torch.where(marks < 0, extremes, marks)


def _extreme(rows: Tensor, index: Tensor, count: int, how: str) -> Tensor:
    """Unlike scatter_max, it keeps NaN and -inf."""
    if not Form.is_native:
        return _extreme_by_torch(rows, index, count, how)
    if rows.dim() == 1:
        return _extreme(rows.unsqueeze(1), index, count, how).view(-1)
    members = torch.arange(index.size(0), device=index.device)
    return torch.ops.opwheel._edge_extreme(rows, members, index, None, count, how == "max")


def scatter(
    original: Callable[..., Tensor],
    src: Tensor,
    index: Tensor,
    dim: int = 0,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """With the older exporter, the original's max gives 0 for a group that is all negative."""
    how = {"amin": "min", "amax": "max", "add": "sum"}.get(reduce, reduce)
    is_extreme, is_float = how in ("min", "max"), src.is_floating_point()
    is_wrong = is_extreme and torch.jit.is_tracing()
    has_kernel = is_extreme or how in ("sum", "mul") or (how == "mean" and is_float)
    if index.dim() != 1 or not (is_wrong or (Form.is_native and has_kernel and is_recorded())):
        return original(src, index, dim, dim_size, reduce)
    if not (is_extreme and is_float):
        return ops.scatter(src, index, dim, dim_size=dim_size, reduce=how)
    count = _count_of(index) if dim_size is None else dim_size
    return _extreme(src.transpose(0, dim), index, count, how).transpose(0, dim)


def batch_to_ptr(original: Callable[..., Any], batch: Any, batch_size: int | None = None) -> Any:
    if batch is None or not is_recorded():
        return original(batch, batch_size)
    return ops.ind2ptr(batch, _count_of(batch) if batch_size is None else batch_size)


# By module and name. Each gets the original first.
REPLACEMENTS: dict[tuple[str, str], Callable[..., Any]] = {
    ("torch_geometric.utils._scatter", "scatter"): scatter,
    ("torch_geometric.nn.pool", "_batch_to_ptr"): batch_to_ptr,
}

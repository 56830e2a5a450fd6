"""Attempts at the functions that every layer builds on, each with the original's arguments."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ..tensors import is_autocast_on, is_plain, is_plain_float, kept
from .graphs import csr_of
from .operands import gathers_little, is_small, is_worth_it, plain_index
from .reductions import REDUCTIONS, along, as_mean, extreme, ours, reduce_messages


def _axis_of(dim: Any, values: Tensor) -> int | None:
    rank = values.dim()
    return dim % rank if isinstance(dim, int) and -rank <= dim < rank else None


def _is_finite(values: Tensor) -> bool:
    """A sum that overflows only costs the shortcut."""
    return bool(values.detach().sum().isfinite())


def scatter(src: Any, index: Any, dim: Any = 0, dim_size: Any = None, reduce: Any = "sum") -> Any:
    if is_small("product", src) or not is_plain_float(src) or not isinstance(reduce, str):
        return None
    how = REDUCTIONS.get({"amin": "min", "amax": "max"}.get(reduce, reduce))
    index, axis = plain_index(index), _axis_of(dim, src)
    if how is None or index is None or axis is None or len(index) != src.size(axis):
        return None
    if not is_worth_it("scatter" if how in ("sum", "mean") else "product", len(index), src, axis):
        return None
    if dim_size is None:
        dim_size = int(index.max()) + 1 if len(index) else 0
    if not isinstance(dim_size, int):
        return None
    if how in ("sum", "mean"):
        total = ours.scatter_sum(src, index, axis, None, dim_size)
        return total if how == "sum" else as_mean(total, index, axis)
    members = torch.arange(len(index), device=src.device)
    return along(axis, src, lambda rows: extreme(how, rows, members, index, None, dim_size))


def softmax(
    src: Any, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: Any = 0
) -> Any:
    axis = _axis_of(dim, src) if not is_small("softmax", src) and is_plain_float(src) else None
    if axis is None or not is_worth_it("softmax", src.size(axis), src, axis):
        return None
    if ptr is not None:
        # There, the packages that are installed decide about other axes and infinite values.
        ptr = plain_index(ptr)
        if ptr is None or len(ptr) == 0 or axis != 0 or not _is_finite(src):
            return None
        covers_all = ptr[0] == 0 and ptr[-1] == src.size(axis)
        return ours.softmax_csr(kept(src), ptr, axis) if covers_all else None
    index = plain_index(index)
    if index is None or not (num_nodes is None or isinstance(num_nodes, int)):
        return None
    if axis == 0:
        return ours.edge_softmax(kept(src), index, num_nodes)
    return along(axis, src, lambda rows: ours.edge_softmax(kept(rows), index, num_nodes))


def index_select(self: Any, src: Any, index: Any) -> Any:
    if gathers_little("gather", index, [src]):
        return None
    index = plain_index(index)
    axis = _axis_of(self.node_dim, src) if is_plain_float(src) else None
    if index is None or axis is None or not is_worth_it("gather", len(index), src, axis):
        return None
    return ours._gather(src, index, axis, None, False)


def spmm(src: Any, other: Any, reduce: Any = "sum") -> Any:
    """By a sparse matrix, a tie's gradient goes to the first entry alone."""
    how = REDUCTIONS.get(reduce) if isinstance(reduce, str) else None
    # Autocast lowers the precision of some of torch's sparse products.
    if how is None or not is_plain_float(other) or other.dim() != 2 or is_autocast_on():
        return None
    # One of torch's that is learned has a sparse gradient.
    is_torchs = isinstance(src, Tensor)
    parts = None if is_torchs and src.requires_grad else csr_of(src)
    if parts is None or src.size(1) != len(other):
        return None
    if not is_torchs and parts[2] is not None:
        parts = *parts[:2], parts[2].to(other.dtype)
    if not is_worth_it("spmm", len(parts[1]), other) or parts[1].numel() == 0:
        return None
    if how in ("sum", "mean"):
        return (ours.spmm_sum if how == "sum" else ours.spmm_mean)(*parts, other)
    # What NaN and infinity give depends on the path, as above.
    if not all(each is None or _is_finite(each) for each in (parts[2], other)):
        return None
    if not torch.is_grad_enabled():
        return ours._spmm_extreme(*parts, other, how == "max")
    return (ours.spmm_max if how == "max" else ours.spmm_min)(*parts, other)[0]


def scatter_spmm(
    input: Any, other: Any, value: Any = None, reduce: Any = "sum", transpose: bool = False
) -> Any:
    """The product of an EdgeIndex."""
    ends, how = plain_index(input, 2), REDUCTIONS.get(reduce)
    if ends is None or how is None or not is_plain_float(other) or other.dim() != 2:
        return None
    if not is_worth_it("product", ends.size(1), other) or not (value is None or is_plain(value)):
        return None
    own = int(bool(transpose))
    return reduce_messages(how, other, ends[1 - own], ends[own], value, input.get_sparse_size(own))


def sorted_spmm(
    input: Any, other: Any, value: Any = None, reduce: Any = "sum", transpose: bool = False
) -> Any:
    """Its paths agree on sums and means."""
    is_sorted = input.is_sorted_by_col if transpose else input.is_sorted_by_row
    if not is_sorted or reduce not in ("sum", "add", "mean") or is_autocast_on():
        return None
    return scatter_spmm(input, other, value, reduce, transpose)


# With the other parts whose work each does.
ATTEMPTS: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "scatter": (scatter, ("broadcast",)),
    "softmax": (softmax, ("scatter", "broadcast")),
    "MessagePassing._index_select": (index_select, ("MessagePassing._index_select_safe",)),
    "spmm": (spmm, ()),
    "_spmm": (sorted_spmm, ()),
    "_scatter_spmm": (scatter_spmm, ("scatter", "broadcast")),
}

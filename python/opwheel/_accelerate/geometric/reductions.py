"""Sums, means and extremes over edges, by PyTorch Geometric's conventions."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

from ..any_order import Forms, with_any_order
from ..tensors import kept

ours = torch.ops.opwheel

REDUCTIONS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max"}


def _plain_extreme(
    size: int, how: str, rows: Tensor, source: Tensor, target: Tensor, weight: Tensor | None
) -> Tensor:
    messages = rows.index_select(0, source)
    if weight is not None:
        messages = messages * weight.unsqueeze(-1)
    index = target.long().view(-1, *[1] * (rows.dim() - 1)).expand_as(messages)
    start = rows.new_zeros(size, *rows.shape[1:])
    return start.scatter_reduce(0, index, messages, f"a{how}", include_self=False)


def extreme(
    how: str, rows: Tensor, source: Tensor, target: Tensor, weight: Tensor | None, size: int
) -> Tensor:
    def gradients(grad: Tensor, *operands: Any) -> tuple[Any, ...]:
        rows_grad, weight_grad = ours._edge_extreme_backward(grad, *operands, size, how == "max")
        return rows_grad, None, None, weight_grad

    forms = Forms(
        lambda *operands: ours._edge_extreme(*operands, size, how == "max"),
        gradients,
        partial(_plain_extreme, size, how),
    )
    return with_any_order(forms, rows, source, target, weight)


def reduce_messages(
    how: str, rows: Tensor, source: Tensor, target: Tensor, weight: Tensor | None, size: int
) -> Tensor:
    """The arguments after the first are those of `edge_sum`."""
    is_learned = weight is not None and weight.requires_grad
    if how in ("min", "max"):
        if is_learned or rows.requires_grad:
            rows, weight = kept(rows), None if weight is None else kept(weight)
        return extreme(how, rows, source, target, weight, size)
    rows = kept(rows) if is_learned else rows
    total = ours.edge_sum(rows, source, target, weight, size)
    return total if how == "sum" else as_mean(total, target)


def as_mean(total: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """In place."""
    size = total.size(axis)
    counts = torch.bincount(index, minlength=size).clamp_(min=1).to(total.dtype)
    return total.div_(counts.view(size, *[1] * (total.dim() - axis - 1)))


def along(axis: int, values: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Calls `function` with a row for each position on that axis. The result is no view."""
    if axis == 0 and values.dim() > 1:
        return function(values)
    moved = values.movedim(axis, 0)
    result = function(moved.reshape(len(moved), moved.shape[1:].numel()))
    result = result.view(len(result), *moved.shape[1:]).movedim(0, axis)
    return result.clone(memory_format=torch.contiguous_format)

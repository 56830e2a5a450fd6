"""Sums, means and extremes over edges, by PyTorch Geometric's conventions."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

from .operands import kept

ours = torch.ops.opwheel

REDUCTIONS = {"sum": "sum", "add": "sum", "mean": "mean", "min": "min", "max": "max"}


class _AnyOrder(torch.autograd.Function):
    """Hands a gradient on to our op, unless that gradient is to be differentiated itself."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, plain: Callable[..., Tensor], *operands: Any) -> Tensor:
        ctx.plain = plain
        ctx.save_for_backward(*operands)
        return result.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        needed = ctx.needs_input_grad[2:]
        if not torch.is_grad_enabled():
            return grad, None, *[None] * len(needed)
        # Views, since one operand may be computed from another.
        operands = [x.view_as(x) if wanted else x for x, wanted in zip(ctx.saved_tensors, needed)]
        leaves = [x for x, wanted in zip(operands, needed) if wanted]
        found = iter(torch.autograd.grad(ctx.plain(*operands), leaves, grad, create_graph=True))
        return None, None, *(next(found) if wanted else None for wanted in needed)


def with_any_order(op: Callable[..., Tensor], plain: Callable[..., Tensor], *operands: Any) -> Any:
    """For an op that has only a first gradient. `plain` does the same with torch's ops."""
    result = op(*operands)
    return _AnyOrder.apply(result, plain, *operands) if result.requires_grad else result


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
    def op(*operands: Any) -> Tensor:
        return ours._edge_extreme(*operands, size, how == "max")

    return with_any_order(op, partial(_plain_extreme, size, how), rows, source, target, weight)


def reduce_messages(
    how: str, rows: Tensor, source: Tensor, target: Tensor, weight: Tensor | None, size: int
) -> Tensor:
    """The arguments after the first are those of `edge_sum`."""
    if (weight is not None and weight.requires_grad) or (
        how in ("min", "max") and rows.requires_grad
    ):
        rows = kept(rows)
    if how in ("min", "max"):
        return extreme(how, rows, source, target, weight, size)
    total = ours.edge_sum(rows, source, target, weight, size)
    return total if how == "sum" else as_mean(total, target)


def as_mean(total: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """In place."""
    size = total.size(axis)
    counts = torch.bincount(index, minlength=size).clamp_(min=1).to(total.dtype)
    return total.div_(counts.view(size, *[1] * (total.dim() - axis - 1)))


def along(axis: int, values: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Calls `function` with a matrix that has a row for each position on that axis."""
    if axis == 0 and values.dim() == 2:
        return function(values)
    moved = values.movedim(axis, 0)
    result = function(moved.reshape(len(moved), moved.shape[1:].numel()))
    return result.view(len(result), *moved.shape[1:]).movedim(0, axis).contiguous()

"""Derivatives of any order, for an op that has only a first gradient."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor

from .._torch.compiling import is_transformed


class Forms(NamedTuple):
    ours: Callable[..., Tensor]
    # From the result's gradient and the operands, to one for each operand.
    gradients: Callable[..., tuple[Any, ...]]
    # With torch's ops, for a gradient that is to be differentiated itself.
    plain: Callable[..., Tensor]


class _AnyOrder(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forms: Forms, *operands: Any) -> Tensor:
        ctx.forms = forms
        ctx.save_for_backward(*operands)
        return forms.ours(*operands)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
        needed, saved, goes_on = (
            ctx.needs_input_grad[1:],
            ctx.saved_tensors,
            torch.is_grad_enabled(),
        )
        grad = grad.to_dense() if grad.is_sparse else grad
        if not goes_on and not is_transformed():
            found = ctx.forms.gradients(grad, *saved)
            return None, *(each if wanted else None for each, wanted in zip(found, needed))
        with torch.enable_grad():
            # Views, since one operand may be computed from another.
            operands = [x.view_as(x) if wanted else x for x, wanted in zip(saved, needed)]
            result = ctx.forms.plain(*operands)
        leaves = [x for x, wanted in zip(operands, needed) if wanted]
        rest = iter(torch.autograd.grad(result, leaves, grad, create_graph=goes_on))
        return None, *(next(rest) if wanted else None for wanted in needed)


def with_any_order(forms: Forms, *operands: Any) -> Tensor:
    apply: Any = _AnyOrder.apply
    return apply(forms, *operands) if torch.is_grad_enabled() else forms.ours(*operands)

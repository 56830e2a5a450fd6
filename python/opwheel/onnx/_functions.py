"""What both exporters need to know of an autograd Function."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch


def own_forward(function: Any) -> Any:
    """The user's, even while ours stands in its place."""
    return getattr(function.forward, "_opwheel_original", function.forward)


def takes_context(function: Any) -> bool:
    return function.setup_context is torch.autograd.Function.setup_context


def with_defaults(function: Any, given: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
    """All arguments of `forward` but its context, by position."""
    context = [None] * takes_context(function)
    bound = inspect.signature(own_forward(function)).bind(*context, *given, **named)
    bound.apply_defaults()
    return bound.args[len(context) :]


class UnlessForwardDiffers:
    """A `symbolic` method that a subclass does not inherit if it computes something else."""

    def __init__(self, function: type, symbolic: Any) -> None:
        self._forward, self._symbolic = own_forward(function), symbolic

    def __get__(self, instance: object, owner: type) -> Any:
        if own_forward(owner) is not self._forward:
            raise AttributeError("symbolic")
        return self._symbolic

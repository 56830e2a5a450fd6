"""Shapes for the op that only old model files call."""

from __future__ import annotations

from torch import Tensor

from .shapes import fake


@fake("_new_empty")
def new_empty(input: Tensor, shape: list[int]) -> Tensor:
    return input.new_empty(shape)

"""Numbers that carry a derivative.

torch's own forward mode will not do, since a formula runs in the midst of it, and it does not nest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

import torch
from torch import Tensor

# A tensor or a Dual.
Number = Any


@dataclass(frozen=True)
class Dual:
    """Its parts have one shape, and may be Duals too. It stands left of a constant."""

    value: Number
    slope: Number

    def __add__(self, other: Number) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slope)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __neg__(self) -> Dual:
        return Dual(-self.value, -self.slope)

    def __sub__(self, other: Dual) -> Dual:
        return Dual(self.value - other.value, self.slope - other.slope)

    def __mul__(self, other: Number) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value * other, self.slope * other)
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)

    def __truediv__(self, other: Number) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value / other, self.slope / other)
        quotient = self.value / other.value
        return Dual(quotient, (self.slope - quotient * other.slope) / other.value)

    def __getitem__(self, place: Any) -> Dual:
        return Dual(self.value[place], self.slope[place])

    def cos(self) -> Dual:
        return Dual(self.value.cos(), -self.value.sin() * self.slope)

    def sin(self) -> Dual:
        return Dual(self.value.sin(), self.value.cos() * self.slope)


def constant(number: Number) -> Tensor:
    """Its value, without any derivative."""
    return constant(number.value) if isinstance(number, Dual) else number.detach()


def linear(function: Callable[..., Tensor], *numbers: Number) -> Number:
    """Applies a linear function of tensors."""
    if not isinstance(numbers[0], Dual):
        return function(*numbers)
    values, slopes = [each.value for each in numbers], [each.slope for each in numbers]
    return Dual(linear(function, *values), linear(function, *slopes))


def where(holds: Tensor, first: Number, second: Number) -> Number:
    return linear(lambda a, b: torch.where(holds, a, b), first, second)


def kept(holds: Tensor, number: Number, otherwise: float = 0.0) -> Number:
    if not isinstance(number, Dual):
        return torch.where(holds, number, otherwise)
    return Dual(kept(holds, number.value, otherwise), kept(holds, number.slope))


def stack(*numbers: Number) -> Number:
    return linear(lambda *parts: torch.stack(parts, -1), *numbers)


def total(number: Number) -> Number:
    return linear(lambda part: part.sum(-1), number)

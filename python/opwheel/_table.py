"""The library's op table, as csrc/capi/describe.cpp writes it, and its names in torch."""

from __future__ import annotations

import functools
from typing import Any, TypedDict

import torch


class Formula(TypedDict):
    """See Note [Formulas] in csrc/binding/formula.h."""

    kind: str
    value: int
    operands: list[Formula]
    namespace: str
    name: str
    overload: str


class Gradient(TypedDict):
    arguments: list[int]
    formula: Formula


class Op(TypedDict):
    name: str
    gradients: list[Gradient]
    autocast_like: int


class Alias(TypedDict):
    name: str
    schema: str
    op: str
    arguments: list[Formula]
    out: int
    is_random: bool


class Table(TypedDict):
    ops: list[Op]
    aliases: list[Alias]


def namespace_of(name: str) -> str:
    return name.partition("::")[0]


def find_op(name: str) -> Any:
    """What torch.ops has under "namespace::op", or None."""
    namespace, _, op = name.partition("::")
    try:
        return getattr(getattr(torch.ops, namespace), op)
    except (AttributeError, RuntimeError):  # the latter before torch 1.12
        return None


def defaults_of(overload: Any) -> tuple[Any, ...]:
    """torch calls a Python kernel without the trailing arguments that equal these."""
    return tuple(argument.default_value for argument in overload._schema.arguments)


@functools.cache
def fragment(namespace: str) -> Any:
    """Kept for ever, since dropping a torch.library.Library removes what it registered."""
    return torch.library.Library(namespace, "FRAGMENT")

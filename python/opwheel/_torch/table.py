"""The ops of the table, as torch knows them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch


def find_op(name: str) -> Any:
    """What torch.ops has under "namespace::op", or None."""
    namespace, _, op = name.partition("::")
    try:
        return getattr(getattr(torch.ops, namespace), op)
    except (AttributeError, RuntimeError):  # the latter before torch 1.12
        return None


def find_overload(name: str) -> Any:
    """For "namespace::op" or "namespace::op.overload", which must be defined."""
    op, _, overload = name.partition(".")
    return getattr(find_op(op), overload or "default")


def is_defined(name: str) -> bool:
    """Not by torch.ops, which would keep the overloads that it finds now and miss later ones."""
    op, _, overload = name.partition(".")
    schemas = torch._C._jit_get_schemas_for_operator(op)
    return any(schema.overload_name == overload for schema in schemas)


def has_class(namespace: str, name: str) -> bool:
    try:
        getattr(getattr(torch.classes, namespace), name)
    except RuntimeError:
        return False
    return True


def has_kernel(name: str, key: str) -> bool:
    """One of that very key, and not one that serves many."""
    return is_defined(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


def replace_kernel(library: Any, op: Any, kernel: Any, key: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        library.impl(op, kernel, key)


def compose(library: Any, name: str, kernel: Any) -> None:
    """For a kernel that only calls ops.

    With the second key, torch.func sees those calls. Else vmap would loop over the whole, and grad
    would miss a write to a tensor from outside.
    """
    for key in "CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode":
        library.impl(name, kernel, key)


def defaults_of(overload: Any) -> tuple[Any, ...]:
    """torch calls a Python kernel without the trailing arguments that equal these."""
    return tuple(argument.default_value for argument in overload._schema.arguments)


def in_order(schema: Any, given: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    rest = schema.arguments[len(given) :]
    return [*given, *(named.get(each.name, each.default_value) for each in rest)]


@functools.cache
def fragment(namespace: str, kind: str = "FRAGMENT") -> Any:
    """Kept for ever, since dropping a torch.library.Library removes what it registered.

    torch 2.0 has only the kinds DEF and IMPL.
    """
    return torch.library.Library(namespace, kind)

"""Takes containers apart, and makes others of the same type."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict, UserList, deque
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any


def _has_fields(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value))


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(type(value), "_fields")


def items_of(value: Any) -> dict[Any, Any] | None:
    """By key, index or field. None for a leaf."""
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, (list, tuple, deque, UserList)):
        return dict(enumerate(value))
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if _has_fields(value):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return None


def step_to(container: Any, key: Any) -> str:
    """How Python code would reach the item."""
    if _is_named_tuple(container):
        return f".{container._fields[key]}"
    is_field = _has_fields(container) and not isinstance(container, Mapping)
    return f".{key}" if is_field else f"[{key!r}]"


def _dict_like(original: dict[Any, Any], items: dict[Any, Any]) -> Any:
    """A copy keeps what a constructor would lose, such as a default factory."""
    try:
        made = copy.copy(original)
    except Exception:  # as from a __getattr__ that raises KeyError, or a frozen dict
        made = original
    if made is original:
        return type(original)(items)
    attributes = vars(made) if type(made).__dictoffset__ else {}
    for key, value in items.items():
        # Some dicts keep each item as an attribute too.
        if key in attributes and attributes[key] is original[key]:
            attributes[key] = value
        dict.__setitem__(made, key, value)
    if type(made).__dictoffset__ and vars(original) is original:
        made.__dict__ = made
    return made


def with_items(original: Any, items: dict[Any, Any]) -> Any:
    """`items` has the keys of items_of(original), in their order."""
    kind, values = type(original), list(items.values())
    if kind is dict:
        return items
    if isinstance(original, dict):
        return _dict_like(original, items)
    if isinstance(original, tuple):
        return kind._make(values) if _is_named_tuple(original) else kind(values)
    if isinstance(original, Mapping) and not isinstance(original, UserDict):
        return kind(items)
    made = copy.copy(original)
    if isinstance(original, (UserDict, UserList)):
        made.data = items if isinstance(original, UserDict) else values
    elif isinstance(original, (list, deque)):
        for index, value in items.items():
            made[index] = value
    else:
        # Not the constructor: a dataclass may be frozen, or change its fields in __post_init__.
        for name, value in items.items():
            object.__setattr__(made, name, value)
    return made

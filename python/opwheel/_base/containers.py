"""Takes containers apart, and makes others of the same type.

A subclass's constructor and __setitem__ are not called, since they can take or do anything.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections import OrderedDict, UserList, deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

Items = dict[Any, Any]

_SEQUENCES = (list, tuple, deque, UserList)


def _is_cached(value: Any, name: str) -> bool:
    return isinstance(inspect.getattr_static(type(value), name, None), cached_property)


def attributes_of(value: Any) -> Items:
    """Those in its slots and its __dict__, but for the results of cached properties."""
    found = dict(vars(value)) if type(value).__dictoffset__ else {}
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            if isinstance(member, MemberDescriptorType) and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = member.__get__(value)
    return {name: each for name, each in found.items() if not _is_cached(value, name)}


def items_of(value: Any) -> Items | None:
    """By key, index or attribute. None for a leaf."""
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        return attributes_of(value)
    return None


def step_to(container: Any, key: Any) -> str:
    """How Python code would reach the item."""
    if isinstance(container, tuple) and hasattr(type(container), "_fields"):
        return f".{type(container)._fields[key]}"  # type: ignore[attr-defined]
    return f"[{key!r}]" if isinstance(container, (Mapping, *_SEQUENCES)) else f".{key}"


def _with_attributes(made: Any, attributes: Items) -> Any:
    for name, value in attributes.items():
        if isinstance(inspect.getattr_static(type(made), name, None), MemberDescriptorType):
            object.__setattr__(made, name, value)
        else:
            vars(made)[name] = value
    return made


def _own_attributes(original: Any) -> Items:
    """For a copy, which must not share its bookkeeping with the original."""
    return {
        name: copy.copy(value) if type(value) in (list, dict, set) else value
        for name, value in attributes_of(original).items()
    }


def _dict_to_fill(original: Any, base: Any) -> Any:
    kind = type(original)
    if inspect.isfunction(getattr(kind, "__copy__", None)):
        made = copy.copy(original)
        if made is not original:  # a frozen dict gives itself
            return made
    if kind.__dictoffset__ and vars(original) is original:
        made = dict.__new__(kind)
        object.__setattr__(made, "__dict__", made)
        return made
    return _with_attributes(base.__new__(kind), _own_attributes(original))


def _dict_like(original: Any, old: Items, new: Items) -> Any:
    base: Any = OrderedDict if isinstance(original, OrderedDict) else dict
    made = _dict_to_fill(original, base)
    # Some dicts keep each item as an attribute too.
    mirrored = (
        name for name, each in attributes_of(original).items() if old.get(name, old) is each
    )
    _with_attributes(made, {name: new[name] for name in mirrored})
    for key, value in new.items():
        base.__setitem__(made, key, value)
    return made


def _wrapper_like(original: Any, old: Items, new: Items) -> Any:
    """A mapping or a UserList, which most likely keeps its items in one attribute."""
    for name, inner in attributes_of(original).items():
        held = items_of(inner)
        if held and held.keys() == old.keys() and all(held[key] is old[key] for key in old):
            attributes = {**_own_attributes(original), name: with_items(inner, old, new)}
            return _with_attributes(object.__new__(type(original)), attributes)
    return type(original)(new if isinstance(original, Mapping) else list(new.values()))


def with_items(original: Any, old: Items, new: Items) -> Any:
    """`old` is what was taken from `original`, and `new` has the same keys in the same order."""
    kind, values = type(original), list(new.values())
    if kind in (dict, list, tuple):
        return new if kind is dict else kind(values)
    if isinstance(original, dict):
        return _dict_like(original, old, new)
    if isinstance(original, (list, deque)):
        base: Any = list if isinstance(original, list) else deque
        made = base.__new__(kind)
        base.__init__(made, values, *([original.maxlen] if isinstance(original, deque) else []))
        return _with_attributes(made, _own_attributes(original))
    if not isinstance(original, (tuple, Mapping, UserList)):
        blank = (SimpleNamespace if isinstance(original, SimpleNamespace) else object).__new__
        return _with_attributes(blank(kind), new)

    # Many such types cannot be made at all, and those hold no tensor.
    if all(new[key] is old[key] for key in old):
        return original
    if not isinstance(original, tuple):
        return _wrapper_like(original, old, new)
    if hasattr(kind, "n_fields"):  # as torch.max returns
        return kind(values)
    return _with_attributes(tuple.__new__(kind, values), _own_attributes(original))

"""Our ops' checks on values, in standard operators. Each op's stand beside its lowering."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .._graph import Size, Value
from .arrays import narrow, unless

Arguments = dict[str, Any]
# An argument's name, and where its values are wrong.
Faults = Iterator[tuple[str, Value]]


Check = Callable[[Arguments], Faults]

_CHECKS: dict[str, Check] = {}


def checks(ops: str) -> Callable[[Check], Check]:
    """`ops` is a pattern for their names."""
    return lambda check: _CHECKS.setdefault(ops, check)


def outside(name: str, given: Arguments, end: Size | None = None) -> Faults:
    if given.get(name) is not None:
        index = given[name].to(torch.int64)
        yield name, index < 0 if end is None else (index < 0) | (index >= end)


def unsorted(name: str, given: Arguments, end: Size | None = None) -> Faults:
    yield from outside(name, given, end)
    if given.get(name) is not None:
        index = given[name].to(torch.int64)
        yield name, narrow(index, -1, 1) < narrow(index, -1, 0, -1)


def bad_pointers(name: str, given: Arguments, members: Value) -> Faults:
    if given.get(name) is not None:
        yield from unsorted(name, given, members + 1)
        yield name, (given[name].size(-1) == 0) & (members > 0)


def unlike(name: str, given: Arguments, other: str) -> Faults:
    """It must have a value for each row of the other."""
    if given.get(name) is not None:
        yield name, given[name].size(0) != given[other].size(0)


def checked(schema: Any, arguments: Sequence[Any]) -> list[Any]:
    """The arguments of one of our ops, each behind the checks on it."""
    given = {declared.name: value for declared, value in zip(schema.arguments, arguments)}
    for pattern, find_faults in _CHECKS.items():
        if re.fullmatch(f"opwheel::({pattern})", schema.name):
            for name, is_wrong in list(find_faults(given)):
                given[name] = unless(is_wrong, given[name], f"{schema.name}: bad {name}")
    return list(given.values())

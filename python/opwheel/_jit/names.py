"""The names that a library registers with torch. Registering one twice aborts the process."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

import torch

from .._torch.table import is_defined

_CLASS_PREFIX = "__torch__.torch.classes."
_OPENS_NAMESPACE = re.compile(rb"TORCH_LIBRARY_static_init_(\w+?)E?\0")


class Names(TypedDict):
    ops: list[str]  # "namespace::op.overload", or "namespace::op." for the default one
    classes: list[str]  # "namespace.Class"
    namespaces: list[str]  # those that TORCH_LIBRARY opens, as against TORCH_LIBRARY_FRAGMENT
    threw: bool  # an initialiser did, so these are empty; in another process it may not


def _is_claimed(namespace: str) -> bool:
    try:
        # The claim ends with the object, which nothing keeps.
        torch._C._dispatch_library("DEF", namespace, "")
    except RuntimeError:
        return True
    return False


def _classes() -> set[str]:
    methods = torch._C._jit_get_custom_class_schemas()  # type: ignore[attr-defined]
    owners = {str(method.arguments[0].type) for method in methods if method.arguments}
    return {name.removeprefix(_CLASS_PREFIX) for name in owners if name.startswith(_CLASS_PREFIX)}


def _ops() -> set[str]:
    return {f"{each.name}.{each.overload_name}" for each in torch._C._jit_get_all_schemas()}


class Watch:
    """Notes what is registered before a library is loaded."""

    def __init__(self, library: Path) -> None:
        self._ops, self._classes = _ops(), _classes()
        # torch lists no namespace, and one with no op in it shows only in the library's symbols.
        self._hinted = {each.decode() for each in _OPENS_NAMESPACE.findall(library.read_bytes())}
        self._claimed = set(filter(_is_claimed, self._namespaces(self._ops, self._classes)))

    def _namespaces(self, ops: set[str], classes: set[str]) -> set[str]:
        return {re.split(r"::|\.", name)[0] for name in ops | classes} | self._hinted

    def added(self) -> Names:
        ops, classes = _ops() - self._ops, _classes() - self._classes
        claimed = filter(_is_claimed, self._namespaces(ops, classes) - self._claimed)
        return {
            "ops": sorted(ops),
            "classes": sorted(classes),
            "namespaces": sorted(claimed),
            "threw": False,
        }


def taken(names: Names) -> Iterator[str]:
    """Those of `names` that this process already has."""
    for op in names["ops"]:
        if is_defined(op):
            yield f"the op {op.removesuffix('.')}"
    if names["classes"]:
        yield from (f"the class {name}" for name in sorted(_classes() & set(names["classes"])))
    yield from (f"the namespace {each}" for each in filter(_is_claimed, names["namespaces"]))

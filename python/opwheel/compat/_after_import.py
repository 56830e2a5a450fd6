"""Changes a module of another package as soon as it is imported, and does not import it."""

from __future__ import annotations

import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, Callable

_changes: dict[str, Callable[[ModuleType], None]] = {}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _changes[module.__name__](module)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _changes else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


_finder = _Finder()


def after_import(name: str, change: Callable[[ModuleType], None]) -> None:
    """At once, if it is imported already. A second call for one module does nothing."""
    if name in _changes:
        return
    _changes[name] = change
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if module := sys.modules.get(name):
        change(module)

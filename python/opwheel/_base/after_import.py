"""Changes a module of another package as soon as it is imported, and does not import it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

Change = Callable[[ModuleType], None]

_changes: dict[str, list[Change]] = {}


def first_spec(finders: Iterable[Any], *request: Any) -> ModuleSpec | None:
    """Before Python 3.12, a finder may lack `find_spec`."""
    found = (each.find_spec(*request) for each in finders if hasattr(each, "find_spec"))
    return next(filter(None, found), None)


class _Loader:
    """The module's own loader, which is all that the module itself sees."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    def exec_module(self, module: Any) -> None:
        changes = _changes[module.__name__]
        module.__loader__ = module.__spec__.loader = self._own
        self._own.exec_module(module)
        for change in changes:
            change(module)


class _Finder(MetaPathFinder, threading.local):
    # Another finder may ask all the others too.
    is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _changes or self.is_asking:
            return None
        self.is_asking = True
        try:
            spec: Any = first_spec(sys.meta_path, name, path, target)
        finally:
            self.is_asking = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)
        return spec


_finder = _Finder()


def after_import(name: str, change: Change) -> None:
    """At once, if it is imported already. A second call with the same two does nothing."""
    changes = _changes.setdefault(name, [])
    if change in changes:
        return
    changes.append(change)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    if sys.modules.get(name):
        # This waits for a thread that is still importing it.
        change(import_module(name))

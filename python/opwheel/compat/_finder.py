"""Sends the import of a missing package to its stand-in's folder."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any

from .._torch.upstream import INSTALLED, STAND_IN, STAND_INS, import_upstream


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.packages: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.packages:
            return None
        return spec_from_file_location(name, STAND_INS / name / "__init__.py")


_finder = _Finder()
_lock = threading.Lock()


def stand_in_for_missing(packages: Iterable[str]) -> list[str]:
    """Returns those that were missing or broken until now."""
    missing = [each for each in packages if import_upstream(each) not in (INSTALLED, STAND_IN)]
    with _lock:
        missing = [each for each in missing if each not in _finder.packages]
        # A failed import leaves behind the submodules that it got through.
        for name in [each for each in list(sys.modules) if each.partition(".")[0] in missing]:
            del sys.modules[name]
        _finder.packages.update(missing)
        if missing and _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)
    return missing

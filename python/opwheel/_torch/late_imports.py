"""An upstream package that comes after its op names are ours would abort the process on import."""

from __future__ import annotations

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._base.after_import import first_spec
from .upstream import is_stand_in, module_with_ops


class _Refusal(MetaPathFinder, Loader):
    def __init__(self, package: str, state: str) -> None:
        self._package, self._state = package, state

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Code that only asks whether the package is there gets the true answer."""
        if name != module_with_ops(self._package):
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Refusal))
        spec = first_spec(others, name, path, target)
        # A mere folder of that name has no code to run, and a stand-in defines no name twice.
        if spec and spec.loader and not is_stand_in(spec):
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        raise ImportError(
            f"{self._package} was {self._state} when opwheel.load() took its op names, and torch "
            "aborts if a name is defined twice. To use it, start Python again.",
            name=module.__name__,
        )


def refuse_late_import(package: str, state: str) -> None:
    """`state` is what import_upstream found."""
    sys.meta_path.insert(0, _Refusal(package, state))

"""Gives torchdrug our functions in place of those that it compiles at first use."""

from __future__ import annotations

import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from .. import ops

# By the module that defines them.
_FUNCTIONS = {
    "torchdrug.layers.functional.spmm": ["generalized_spmm", "generalized_rspmm"],
    "torchdrug.utils.torch": ["sparse_coo_tensor"],
}


def _replace_functions(module: ModuleType) -> None:
    """Also in each part of torchdrug that has already imported them."""
    parts = [part for name, part in list(sys.modules.items()) if name.startswith("torchdrug.")]
    for name in _FUNCTIONS[module.__name__]:
        theirs = vars(module).get(name)
        for part in parts:
            if theirs and getattr(part, name, None) is theirs:
                setattr(part, name, getattr(ops, name))


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _replace_functions(module)


class _Finder(MetaPathFinder):
    """Waits for the import, which is slow and changes torch.nn.Module for the whole process."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _FUNCTIONS else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


_finder = _Finder()


def serve_torchdrug() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    for module in filter(None, map(sys.modules.get, _FUNCTIONS)):
        _replace_functions(module)

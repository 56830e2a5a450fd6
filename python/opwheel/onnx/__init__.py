"""Exports models to ONNX, with standard operators or with our own. See docs/onnx.md."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING, Any

from .._base.errors import OpwheelError
from .._base.libtorch import imported_torch
from .._base.shell import python_command
from .._library.for_onnxruntime import library_path

if TYPE_CHECKING:
    from ._catalog import ExportError, register
    from ._export import export, translations
    from ._graph import Graph, Value
    from ._verify import verify

__all__ = [
    "ExportError",
    "Graph",
    "Value",
    "export",
    "library_path",
    "register",
    "translations",
    "verify",
]

_PACKAGES = "onnx", "onnxruntime", "onnxscript"
# A server only asks for the library. So torch, and what only exports need, wait for their use.
_MODULES = {
    "_catalog": ("ExportError", "register"),
    "_export": ("export", "translations"),
    "_graph": ("Graph", "Value"),
    "_verify": ("verify",),
}


def _require(*packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise OpwheelError(
                f"opwheel.onnx needs {package}, which is not installed.\n"
                f"To mend this, run: {python_command('pip', 'install', *_PACKAGES)}"
            )


def __getattr__(name: str) -> Any:
    module = next((module for module, names in _MODULES.items() if name in names), None)
    if module is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if (torch := imported_torch()).minor < (2, 6):
        raise OpwheelError(f"opwheel.onnx needs torch 2.6 or later, but this is {torch}")
    _require(*_PACKAGES)
    globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


_require("onnxruntime")

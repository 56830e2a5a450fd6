"""Exports models to ONNX, with standard operators for opwheel's ops. See docs/onnx.md."""

import importlib.util

from .._base.errors import OpwheelError
from .._base.libtorch import imported_torch
from .._base.shell import python_command

if imported_torch().minor < (2, 6):
    raise OpwheelError(f"opwheel.onnx needs torch 2.6 or later, but this is {imported_torch()}")
_PACKAGES = "onnx", "onnxruntime", "onnxscript"
for _package in _PACKAGES:
    if importlib.util.find_spec(_package) is None:
        raise OpwheelError(
            f"opwheel.onnx needs {_package}, which is not installed.\n"
            f"To mend this, run: {python_command('pip', 'install', *_PACKAGES)}"
        )

from ._catalog import ExportError, register  # noqa: E402
from ._export import export, translations  # noqa: E402
from ._graph import Graph, Value  # noqa: E402
from ._verify import verify  # noqa: E402

__all__ = ["ExportError", "Graph", "Value", "export", "register", "translations", "verify"]

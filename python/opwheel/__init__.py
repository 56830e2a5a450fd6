"""Prebuilt, Python-free PyTorch ops for graph, point-cloud, detection, audio and text models.

Importing this package does not import torch. `opwheel.ops` has the ops as functions, and
`opwheel.load()` lets existing model files find them under their upstream names.
"""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._base.errors import OpwheelError
from ._base.libtorch import imported_torch as _imported_torch
from ._version import __version__

if TYPE_CHECKING:
    import torch

    from . import compat as compat
    from . import nested as nested
    from . import onnx as onnx
    from . import ops as ops
    from ._jit.api import load_extension, load_inline

__all__ = [
    "OpwheelError",
    "__version__",
    "accelerate",
    "accelerated",
    "library_path",
    "load",
    "load_extension",
    "load_inline",
    "load_model",
]


def load() -> None:
    """Register opwheel's ops, and each upstream name that is still free.

    Installed upstream packages are imported first, since torch aborts when a name is defined
    twice. Calling this again, or from several threads, is safe.

    Raises:
        OpwheelError: No library fits the installed torch and none can be built, or it is damaged.
    """
    _imported_torch()  # for its explanation, if that fails
    from ._torch.loader import load_ops_and_aliases

    load_ops_and_aliases()


def load_model(path: str | os.PathLike[str], device: str | torch.device | None = None) -> Any:
    """Call `load()`, and then open a model file. The result can be called.

    For a file with torchtext's classes it loads a pinned library too, and builds one if none fits.

    Args:
        path: A TorchScript file, or a .pt2 file from torch.export or AOTInductor. As with torch's
            own loaders, the file can run any code, so open only one that you trust.
        device: Where its tensors go. By default, where they were.

    Raises:
        OpwheelError: The file is no such model, or is a .pt2 file and torch is older than 2.10.
    """
    _imported_torch()  # for its explanation, if that fails
    from ._torch.load_model import open_model

    return open_model(Path(path), device)


def accelerate() -> None:
    """Run PyTorch Geometric, torchvision, torchaudio and transformers on opwheel's CPU kernels.

    Models need no change, and keep their results and gradients. It may come before or after the
    imports and the model, and imports none of the four. Other devices stay as they are. Calling
    this again is safe.

    Raises:
        OpwheelError: None is installed, or torch is older than 1.12.
    """
    _imported_torch()  # for its explanation, if that fails
    from ._accelerate import accelerate_installed

    accelerate_installed()


def accelerated() -> list[str]:
    """The names of the ops, functions and layers that `accelerate()` has replaced so far.

    A library has none until it is imported.
    """
    _imported_torch()  # for its explanation, if that fails
    from ._accelerate import replaced

    return replaced()


def library_path() -> Path:
    """The library that fits the installed torch, or the one that OPWHEEL_LIBRARY names.

    If none fits, this builds one, which takes minutes, once. OPWHEEL_NO_BUILD=1 forbids that.

    Raises:
        OpwheelError: No library fits the installed torch and none can be built, or it is damaged.
    """
    from ._library.choice import choose_for_python

    return choose_for_python().library.path


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("compat", "nested", "onnx", "ops"):
            return importlib.import_module(f".{name}", __name__)
        if name in ("load_extension", "load_inline"):
            return getattr(importlib.import_module("._jit.api", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

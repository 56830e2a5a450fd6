"""Lets PyTorch Geometric import on torch 2.16, which has made TorchScript's functions private."""

from __future__ import annotations

import sys
from importlib.abc import MetaPathFinder
from typing import Any

import torch
from torch.jit._script import script
from torch.jit._serialization import load, save
from torch.jit._trace import trace

_PUBLIC_BEFORE = {"script": script, "trace": trace, "save": save, "load": load}


def _restore_names() -> None:
    for name, function in _PUBLIC_BEFORE.items():
        vars(torch.jit).setdefault(name, function)


class _Watcher(MetaPathFinder):
    """It finds nothing. A process that has no use for PyTorch Geometric keeps torch as it is."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "torch_geometric":
            _restore_names()


_watcher = _Watcher()


def serve_geometric() -> None:
    # A drop-in is often imported by PyTorch Geometric itself, in its first lines.
    if "torch_geometric" in sys.modules:
        _restore_names()
    elif not hasattr(torch.jit, "script") and _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)

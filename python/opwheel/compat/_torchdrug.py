"""Gives torchdrug our functions in place of those that it compiles at first use."""

from __future__ import annotations

import sys
from types import ModuleType

from .. import ops
from .._base.after_import import after_import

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


def serve_torchdrug() -> None:
    """It waits for the import, which is slow and changes torch.nn.Module for the whole process."""
    for module in _FUNCTIONS:
        after_import(module, _replace_functions)

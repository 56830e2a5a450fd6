"""Keeps the example's count of groups, clouds or nodes out of an export.

The real packages' Python turns that count into a number, which an exporter takes for a constant.
"""

from __future__ import annotations

import sys
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import torch

from .. import ops
from .._torch.aliases import import_upstream
from .._torch.table import is_defined
from ..compat import FUNCTIONS
from ._patching import patch

# We have no twin for their functions, but they use `int(index.max()) + 1` only as a size.
_COUNTING_MODULES = (
    "torch_geometric.nn.aggr.base",
    "torch_geometric.utils._scatter",
    "torch_geometric.utils.num_nodes",
    "torch_sparse.storage",
)


def _forward(*given: Any, _ours: Any, **named: Any) -> Any:
    return _ours(*given, **named)


def _send_to_ours(undo: ExitStack, function: FunctionType, ours: Any) -> None:
    """By its code and not its name, since a model has imported it under names of its own."""
    changes = {
        "__code__": _forward.__code__,
        "__defaults__": None,
        "__kwdefaults__": {"_ours": ours},
    }
    for attribute, value in changes.items():
        undo.callback(setattr, function, attribute, getattr(function, attribute))
        setattr(function, attribute, value)


class _TracedInt(type):
    """Stands for `int`. To the tracer a size is a tensor, so a count may stay one."""

    def __call__(cls, *given: Any, **named: Any) -> Any:
        count = given[0] if len(given) == 1 else None
        if torch.jit.is_tracing() and isinstance(count, torch.Tensor):
            return count.reshape(()).long()
        return int(*given, **named)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, int)


def keep_counts_dynamic(undo: ExitStack) -> None:
    for package in dict.fromkeys(path.partition(".")[0] for path in FUNCTIONS):
        # The model may import it as it runs. With its names taken, that would abort.
        if not is_defined(f"{package}::cuda_version"):
            import_upstream(package)
    for path, names in FUNCTIONS.items():
        for name in filter(ops.__all__.__contains__, names):
            function = getattr(sys.modules.get(path), name, None)
            if isinstance(function, FunctionType) and function.__module__ == path:
                _send_to_ours(undo, function, getattr(ops, name))
    for module in filter(None, map(sys.modules.get, _COUNTING_MODULES)):
        patch(undo, module, "int", _TracedInt("int", (), {}))

"""Keeps the example's count of groups, clouds or nodes out of an export.

The real packages' Python turns that count into a number, which an exporter takes for a constant.
"""

from __future__ import annotations

import functools
import sys
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import torch

from .. import ops
from .._torch.table import is_defined
from .._torch.upstream import import_upstream
from ._geometric import REPLACEMENTS
from ._patching import patch

_REDUCTIONS = "sum", "add", "mean", "min", "max"

# Each real submodule, with its functions that have a twin in opwheel.ops.
_FUNCTIONS = {
    "torch_scatter.scatter": ["scatter", "scatter_mul", *(f"scatter_{r}" for r in _REDUCTIONS)],
    "torch_scatter.segment_coo": [
        "segment_coo",
        "gather_coo",
        *(f"segment_{r}_coo" for r in _REDUCTIONS),
    ],
    "torch_scatter.segment_csr": [
        "segment_csr",
        "gather_csr",
        *(f"segment_{r}_csr" for r in _REDUCTIONS),
    ],
    "torch_scatter.composite.logsumexp": ["scatter_logsumexp"],
    "torch_scatter.composite.softmax": ["scatter_softmax", "scatter_log_softmax"],
    "torch_scatter.composite.std": ["scatter_std"],
    "torch_cluster.fps": ["fps"],
    "torch_cluster.graclus": ["graclus_cluster"],
    "torch_cluster.grid": ["grid_cluster"],
    "torch_cluster.knn": ["knn", "knn_graph"],
    "torch_cluster.nearest": ["nearest"],
    "torch_cluster.radius": ["radius", "radius_graph"],
    "torch_cluster.rw": ["random_walk"],
}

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


def _copy_of(function: FunctionType) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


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
    for package in dict.fromkeys(path.partition(".")[0] for path in _FUNCTIONS):
        # The model may import it as it runs. With its names taken, that would abort.
        if not is_defined(f"{package}::cuda_version"):
            import_upstream(package)
    for path, names in _FUNCTIONS.items():
        for name in names:
            function = getattr(sys.modules.get(path), name, None)
            if isinstance(function, FunctionType) and function.__module__ == path:
                _send_to_ours(undo, function, getattr(ops, name))
    for (path, name), ours in REPLACEMENTS.items():
        if isinstance(function := getattr(sys.modules.get(path), name, None), FunctionType):
            _send_to_ours(undo, function, functools.partial(ours, _copy_of(function)))
    for module in filter(None, map(sys.modules.get, _COUNTING_MODULES)):
        patch(undo, module, "int", _TracedInt("int", (), {}))

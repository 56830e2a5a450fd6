"""Stand-ins for the Python packages torch_scatter and torch_cluster."""

from __future__ import annotations

import sys
import threading
import warnings
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from .._base.libtorch import imported_torch

__all__ = ["install"]

# The releases whose functions these are.
_VERSIONS = {"torch_scatter": "2.1.2", "torch_cluster": "1.6.3"}
_REDUCTIONS = "sum", "add", "mean", "min", "max"

# Each submodule, with the functions that it and every package above it offer.
FUNCTIONS = {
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
    "torch_scatter.utils": ["broadcast"],
    "torch_cluster.fps": ["fps"],
    "torch_cluster.graclus": ["graclus_cluster"],
    "torch_cluster.grid": ["grid_cluster"],
    "torch_cluster.knn": ["knn", "knn_graph"],
    "torch_cluster.nearest": ["nearest"],
    "torch_cluster.radius": ["radius", "radius_graph"],
    "torch_cluster.rw": ["random_walk"],
}

_lock = threading.Lock()


def _modules_of(package: str, functions: dict[str, Any]) -> dict[str, ModuleType]:
    modules: dict[str, ModuleType] = {}
    for path, names in FUNCTIONS.items():
        parts = path.split(".")
        if parts[0] != package:
            continue
        for depth, part in enumerate(parts):
            parent, name = ".".join(parts[:depth]), ".".join(parts[: depth + 1])
            if name not in modules:
                spec = ModuleSpec(name, None, origin="opwheel.compat", is_package=name != path)
                modules[name] = module_from_spec(spec)
                if parent:
                    # As upstream, `torch_cluster.knn` is the function and not the submodule.
                    vars(modules[parent]).setdefault(part, modules[name])
            vars(modules[name]).update({each: functions[each] for each in names})
    vars(modules[package])["__version__"] = _VERSIONS[package]
    return modules


def install() -> list[str]:
    """Make `import torch_scatter` and `import torch_cluster` give opwheel's functions.

    A package that is installed and works is left alone. This also calls `opwheel.load()`. Call it
    before importing PyTorch Geometric, which looks for these packages only once.

    Returns:
        The packages that this call stood in for.
    """
    imported_torch()  # for its explanation, if that fails
    from .. import ops
    from .._torch.aliases import import_upstream
    from .._torch.loader import load_ops_and_aliases
    from ..ops._broadcast import broadcast

    load_ops_and_aliases()
    missing = [package for package in _VERSIONS if import_upstream(package) != "installed"]
    with _lock:
        missing = [package for package in missing if sys.modules.get(package) is None]
        for package in missing:
            sys.modules.update(_modules_of(package, {**vars(ops), "broadcast": broadcast}))
    if missing and "torch_geometric" in sys.modules:
        warnings.warn(
            f"torch_geometric is already imported, so it will not use {' or '.join(missing)}. "
            "Call opwheel.compat.install() first.",
            stacklevel=2,
        )
    return missing

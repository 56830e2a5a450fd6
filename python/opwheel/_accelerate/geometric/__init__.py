"""Runs PyTorch Geometric's message passing on our ops. Nothing here imports it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

from ..detours import add_detour, follow_with
from . import functions, releases
from .layers import Layers
from .operands import plain_index

_STEPS = "propagate", "edge_updater"

_lock = threading.Lock()
_replaced: list[str] = []
_layers: list[Layers] = []


def _replace_functions() -> None:
    for name, (attempt, relies_on) in functions.ATTEMPTS.items():
        if releases.are_unchanged(name, *relies_on):
            add_detour(releases.find(name), attempt)
            _replaced.append(releases.full_name(name))


def _replace_in_generated(layers: Layers, module: Any) -> None:
    """PyTorch Geometric writes these two anew for each class, as its first layer is made."""
    for name in _STEPS:
        if module.__name__.endswith(f"_{name}") and "CollectArgs" in vars(module):
            add_detour(getattr(module, name), getattr(layers, name))


def _in_general(attempt: Any, layer: Any, /, edge_index: Any, *more: Any, **named: Any) -> Any:
    """Where it cannot write them, it has general ones, and ours agree with those in part."""
    are_pairs_swapped = layer.flow != "source_to_target" and any(
        isinstance(each, (tuple, list)) for each in named.values()
    )
    if are_pairs_swapped or plain_index(edge_index, 2) is None:
        return None
    return attempt(layer, edge_index, *more, **named)


def _replace_layers() -> None:
    if not releases.are_unchanged(*Layers.RELIES_ON):
        return
    layers = Layers()
    for name in _STEPS:
        attempt = partial(_in_general, getattr(layers, name))
        add_detour(releases.find(f"MessagePassing.{name}"), attempt)
    follow_with(releases.find("module_from_template"), partial(_replace_in_generated, layers))
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name.endswith(_STEPS):
            _replace_in_generated(layers, module)
    _layers.append(layers)


def speed_up(torch_geometric: ModuleType) -> None:
    with _lock:
        if not _replaced and not _layers:
            _replace_layers()
            _replace_functions()


def replaced() -> Iterator[str]:
    yield from _replaced
    for layers in _layers:
        yield from (f"{each.__module__}.{each.__qualname__}" for each in layers.fused_classes())

"""Keeps PyTorch Geometric's layers off those of their paths through pyg-lib that are wrong.

Each such path is guarded by `not is_compiling()`. So the layer's own `forward`, with a global of
that name that is always true, is the layer as it runs without pyg-lib.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any, Callable

import torch
from torch import Tensor

from .._base.after_import import after_import


def _has_kernels(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" or (tensor.is_cuda and torch.ops.opwheel.cuda_version() >= 0)


def _suits_rgcn(layer: Any, *_: Any, **__: Any) -> bool:
    """That path aggregates all relations at once, which is the same only for sums.

    A trace of it would also keep whether the example's relations were sorted.
    """
    return (
        layer.aggr in ("sum", "add") and not torch.jit.is_tracing() and _has_kernels(layer.weight)
    )


def _suits_hetero_linear(layer: Any, x: Tensor, *_: Any, **__: Any) -> bool:
    """It takes the logarithm of the count of rows."""
    return x.size(0) > 0 and _has_kernels(x)


def _suits_hetero_dict_linear(layer: Any, x_dict: Mapping[str, Tensor]) -> bool:
    """It computes in the layer's order of types, and hands the results out in that of `x_dict`."""
    in_order = list(x_dict) == [kind for kind in layer.lins if kind in x_dict]
    return in_order and all(map(_has_kernels, x_dict.values()))


_LAYERS: dict[str, dict[str, Callable[..., bool]]] = {
    "torch_geometric.nn.conv.rgcn_conv": {"RGCNConv": _suits_rgcn},
    "torch_geometric.nn.dense.linear": {
        "HeteroLinear": _suits_hetero_linear,
        "HeteroDictLinear": _suits_hetero_dict_linear,
    },
}


def _always() -> bool:
    return True


def _with_globals(function: Any, names: dict[str, Any]) -> Any:
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def _guarded(original: Any, suits: Callable[..., bool]) -> Any:
    names = {**original.__globals__, "is_compiling": _always}
    plain = _with_globals(original, names)

    def forward(self: Any, *given: Any, **named: Any) -> Any:
        return (original if suits(self, *given, **named) else plain)(self, *given, **named)

    # TorchScript reads the source of what is wrapped, and the globals of the wrapper.
    return functools.update_wrapper(_with_globals(forward, names), original)


def _guard_layers(module: ModuleType) -> None:
    for name, suits in _LAYERS[module.__name__].items():
        if layer := getattr(module, name, None):
            layer.forward = _guarded(layer.forward, suits)


def guard_layers() -> None:
    for module in _LAYERS:
        after_import(module, _guard_layers)

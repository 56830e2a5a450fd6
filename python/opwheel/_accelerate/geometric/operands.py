"""Which tensors our ops take in PyTorch Geometric's place."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

# With fewer values than this on the edges, our longer way to a kernel costs more than it gains.
LEAST_VALUES = 1 << 14

# In 16 bits PyTorch Geometric rounds as it adds, and so has other results.
FLOATS = torch.float32, torch.float64

_PLAIN = Tensor, torch.nn.Parameter
_INDICES = "torch_geometric.index.Index", "torch_geometric.edge_index.EdgeIndex"


def is_plain(value: Any) -> bool:
    """Dense, on the CPU, and of no class that has ops of its own."""
    return (
        type(value) in _PLAIN
        and value.device.type == "cpu"
        and value.layout == torch.strided
        and not value.is_nested
    )


def is_plain_float(value: Any) -> bool:
    return is_plain(value) and value.dtype in FLOATS


def is_worth_it(values: int) -> bool:
    return values >= LEAST_VALUES


def plain_index(index: Any, rank: int = 1) -> Tensor | None:
    kind = type(index)
    if kind is not Tensor and f"{kind.__module__}.{kind.__name__}" in _INDICES:
        index = index.as_tensor()
    return index if is_plain(index) and index.dim() == rank else None


def kept(tensor: Tensor) -> Tensor:
    """For an op that saves it where PyTorch Geometric did not, since a model may yet write to it."""
    return tensor.clone() if torch.is_grad_enabled() else tensor

"""Which tensors our ops take in PyTorch Geometric's place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..tensors import is_plain

# From how many values on the edges, and how many on each, a job is faster on our ops.
LEAST = {
    "product": (1 << 16, 4),
    "softmax": (1 << 15, 1),
    "scatter": (1 << 19, 1),
    "gather": (1 << 19, 1),
    "gather without a gradient": (1 << 23, 1),
    "spmm": (1 << 16, 1),
    "spmm without a gradient": (1 << 18, 16),
}

_INDICES = "torch_geometric.index.Index", "torch_geometric.edge_index.EdgeIndex"


def is_worth_it(job: str, edges: int, like: Tensor, axis: int = 0) -> bool:
    """Each edge has as many values as a position on that axis of `like`."""
    if job in ("gather", "spmm") and not (like.requires_grad and torch.is_grad_enabled()):
        job += " without a gradient"
    values, least_width = LEAST[job]
    width = like.numel() // max(like.size(axis), 1)
    return edges * width >= values and width >= least_width


def is_small(job: str, values: Any) -> bool:
    """A first look, which a tiny call can afford."""
    return type(values) is Tensor and values.numel() < LEAST[job][0]


def gathers_little(job: str, index: Any, arguments: Iterable[Any]) -> bool:
    """The same, for the rows of any of the arguments."""
    if type(index) is not Tensor or index.layout != torch.strided or not index.ndim:
        return False
    edges, least = index.shape[-1], LEAST[job][0]
    for each in arguments:
        rows = each[0] if isinstance(each, (tuple, list)) and each else each
        has_shape = isinstance(rows, Tensor) and not rows.is_nested
        if has_shape and edges * rows.shape[1:].numel() >= least:
            return False
    return True


def plain_index(index: Any, rank: int = 1) -> Tensor | None:
    kind = type(index)
    if kind is not Tensor and f"{kind.__module__}.{kind.__name__}" in _INDICES:
        index = index.as_tensor()
    return index if is_plain(index) and index.dim() == rank else None

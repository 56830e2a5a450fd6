"""Which tensors our ops take in any library's place."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

# In 16 bits the libraries round at each step, and so have other results.
FLOATS = torch.float32, torch.float64

CPU = torch.device("cpu")
_PLAIN = Tensor, torch.nn.Parameter


def is_plain(value: Any) -> bool:
    """Dense, on the CPU, and of no class that has ops of its own."""
    return (
        type(value) in _PLAIN
        and value.device == CPU
        and value.layout == torch.strided
        and not value.is_nested
    )


def is_plain_float(value: Any) -> bool:
    return is_plain(value) and value.dtype in FLOATS


def is_autocast_on() -> bool:
    probe = getattr(torch._C, "_is_any_autocast_enabled", torch.is_autocast_cpu_enabled)
    return probe()


def kept(tensor: Tensor) -> Tensor:
    """For an op that saves it where the original did not, since a model may yet write to it."""
    return tensor.clone() if torch.is_grad_enabled() else tensor

"""Makes the classes known to TorchScript before it meets them in a file."""

import contextlib
import warnings

import torch
from torch._sources import fake_range

from .tensor import SparseTensor


def register_classes() -> None:
    """Scripting does this by itself, but a loaded model cannot return a SparseTensor without it."""
    # Eager code must not depend on it, and a frozen program has no source to compile.
    with warnings.catch_warnings(), contextlib.suppress(OSError, RuntimeError):
        warnings.simplefilter("ignore")  # that TorchScript is deprecated
        torch.jit.annotations.try_ann_to_type(SparseTensor, fake_range())

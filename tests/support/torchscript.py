"""TorchScript by its private names, which torch 2.16 still has."""

from torch.jit._script import script
from torch.jit._serialization import load, save
from torch.jit._trace import trace

__all__ = ["load", "save", "script", "trace"]

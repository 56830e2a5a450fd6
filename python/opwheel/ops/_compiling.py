"""What torch.compile and torch.export need of a function, in forms that TorchScript takes."""

from typing import cast

import torch
from torch import Tensor

_CAN_TELL = hasattr(getattr(torch, "compiler", None), "is_compiling")


def is_compiling() -> bool:
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():
        return _CAN_TELL and torch.compiler.is_compiling()
    else:
        return False


def as_size(count: Tensor) -> int:
    """Under torch.export, int() would ask for the value itself and not for a symbol."""
    if not torch.jit.is_scripting():
        return cast(int, count.item())
    else:
        return int(count)

"""What compilers and exporters need of a function, in forms that TorchScript takes."""

from typing import List, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

_CAN_TELL = hasattr(getattr(torch, "compiler", None), "is_compiling")
_count_dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 0)
is_in_torch_func = getattr(torch._C, "_are_functorch_transforms_active", bool)


def is_compiling() -> bool:
    # TorchScript skips only a branch with this test alone.
    if not torch.jit.is_scripting():
        return _CAN_TELL and torch.compiler.is_compiling()
    else:
        return False


def is_recorded() -> bool:
    """Whether a trace or a compiler keeps the path that this call takes, for other inputs too."""
    return torch.jit.is_tracing() or is_compiling()


def is_transformed() -> bool:
    """Under torch.func or forward mode, a tensor may have a derivative and not `requires_grad`."""
    if not torch.jit.is_scripting():
        return is_in_torch_func() or forward_ad._current_level >= 0
    else:
        return False


def is_plain_eager() -> bool:
    """Whether nothing records this call, or keeps its results as selective checkpointing does."""
    if not torch.jit.is_scripting():
        return not is_compiling() and is_undisturbed()
    else:
        return False


def is_undisturbed() -> bool:
    """The same, for a caller that has ruled out TorchScript and compilers, and is in a hurry."""
    if torch._C._get_tracing_state() or _count_dispatch_modes() or is_in_torch_func():
        return False
    return forward_ad._current_level < 0


def as_size(count: Tensor) -> int:
    """Under torch.export, int() would ask for the value itself and not for a symbol.

    A trace follows only a tensor.
    """
    if not torch.jit.is_scripting():
        return cast(int, count if torch.jit.is_tracing() else count.item())
    else:
        return int(count)


def as_float(number: float) -> float:
    """float() would fix a number that is computed from a size."""
    if not torch.jit.is_scripting():
        return torch.sym_float(number) if _CAN_TELL else float(number)
    else:
        return number


def as_indices(numbers: List[int], like: Tensor) -> Tensor:
    """While tracing, a size is a tensor, and torch.tensor would fix its value."""
    if torch.jit.is_tracing() and len(numbers) > 0:
        return torch.stack([torch.as_tensor(each, dtype=torch.int64) for each in numbers]).to(
            like.device
        )
    return torch.tensor(numbers, dtype=torch.int64, device=like.device)

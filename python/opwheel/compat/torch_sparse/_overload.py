"""One decorator that both mypy and TorchScript take for an overload."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import overload
else:
    from torch.jit import _overload as overload

__all__ = ["overload"]

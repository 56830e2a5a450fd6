"""`accelerate()`: a file or folder for each library that it speeds up.

Each has `speed_up(module)`, which may be called more than once, and `replaced()`.
"""

from __future__ import annotations

import torch

from .._base.after_import import after_import
from .._base.errors import OpwheelError
from .._torch.loader import load_ops
from .._torch.upstream import is_installed
from . import geometric, torchaudio, torchvision, transformers

_LIBRARIES = {
    "torch_geometric": geometric,
    "torchaudio": torchaudio,
    "torchvision": torchvision,
    "transformers": transformers,
}


def accelerate_installed() -> None:
    if not hasattr(torch, "library"):
        raise OpwheelError(
            f"accelerate() needs torch 1.12 or later, but this is {torch.__version__}"
        )
    if not any(map(is_installed, _LIBRARIES)):
        raise OpwheelError(
            f"accelerate() speeds up {', '.join(_LIBRARIES)}, but none of them is installed. "
            "opwheel.ops and opwheel.load() need none."
        )
    load_ops()
    for name, library in _LIBRARIES.items():
        after_import(name, library.speed_up)


def replaced() -> list[str]:
    return sorted({name for library in _LIBRARIES.values() for name in library.replaced()})

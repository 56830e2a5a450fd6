"""What a drop-in wheel's only module calls. Those that are installed name it, so it stays."""

from __future__ import annotations

import sys
from importlib.machinery import SourceFileLoader

from .._torch.loader import load_for_stand_in
from .._torch.upstream import STAND_INS


def become_stand_in(package: str) -> None:
    """Within the same module object, which another thread may already be waiting for."""
    load_for_stand_in(package)
    module, folder = sys.modules[package], STAND_INS / package
    module.__path__[:] = [str(folder)]
    module.__file__ = str(folder / "__init__.py")
    SourceFileLoader(package, module.__file__).exec_module(module)

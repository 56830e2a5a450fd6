"""What a drop-in wheel's only module calls. Those that are installed name it, so it stays."""

from __future__ import annotations

import sys
from importlib.machinery import SourceFileLoader

from .._base.libtorch import imported_torch
from .._torch.upstream import STAND_INS


def become_stand_in(package: str) -> None:
    """Within the same module object, which another thread may already be waiting for."""
    module, folder = sys.modules[package], STAND_INS / package
    # Before the slow imports, during which another thread may ask for a submodule.
    module.__path__[:] = [str(folder)]
    module.__file__ = str(folder / "__init__.py")
    imported_torch()  # for its explanation, if that fails
    # Whole, since two threads can deadlock if one starts at a submodule.
    from .. import ops  # noqa: F401
    from .._torch.loader import load_for_stand_in
    from ._geometric import serve_geometric

    load_for_stand_in(package)
    serve_geometric()
    SourceFileLoader(package, module.__file__).exec_module(module)

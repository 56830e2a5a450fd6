"""Opens a built library in this process."""

from __future__ import annotations

import ctypes
import importlib.machinery
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import torch

from .._base.cache import key_of
from . import guard

_LARGER_THAN_ANY_FENV = 256


class InitialiserFailed(OSError):
    pass


@contextmanager
def _float_mode_kept() -> Iterator[None]:
    """A library's initialisers, or those of one that it links, may turn subnormals off."""
    # The search goes on through what torch links, among which libm is.
    libm = ctypes.CDLL(torch._C.__file__)
    saved = ctypes.create_string_buffer(_LARGER_THAN_ANY_FENV)
    libm.fegetenv(saved)
    try:
        yield
    finally:
        libm.fesetenv(saved)


def open_library(path: Path) -> None:
    """Raises OSError if the system's loader refuses the file, or an initialiser throws."""
    with _float_mode_kept():
        library = ctypes.CDLL(str(path))
    if (failure := guard.failure_of(library)) is not None:
        raise InitialiserFailed(failure)
    torch.ops.loaded_libraries.add(str(path))


def import_module(path: Path, name: str) -> ModuleType:
    # pybind11 remembers modules by their full name, and would give an earlier build's.
    full_name = f"opwheel_extension_{key_of(str(path))}.{name}"
    loader = importlib.machinery.ExtensionFileLoader(full_name, str(path))
    spec = importlib.machinery.ModuleSpec(full_name, loader, origin=str(path))
    with _float_mode_kept():
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
    return module

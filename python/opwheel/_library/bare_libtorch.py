"""Identifies a libtorch that comes without headers, as DJL's and TorchSharp's do.

Its files need not spell its version out, so a child process loads it and asks.
"""

from __future__ import annotations

import ctypes
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.libtorch import Libtorch, TorchBuild, inspect_libtorch
from .._base.paths import absolute
from .dlopen import open_library

_CORE_NAMES = ("libtorch_cpu.so", "libtorch_cpu.dylib", "torch_cpu.dll")
_SUBFOLDERS = (".", "lib", "runtimes/*/native")
# at::show_config, and the C++ ABI that each spelling gives away. Libtorch.cs has the same.
_SHOW_CONFIG = {
    "_ZN2at11show_configB5cxx11Ev": "new",
    "_ZN2at11show_configEv": "old" if sys.platform == "linux" else "new",
    "?show_config@at@@YA?AV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@XZ": "new",
}


class _LongString(ctypes.Structure):
    """A std::string that is too long to be held inline has a pointer to its text."""

    _fields_ = (("words", ctypes.c_void_p * 4),)

    @property
    def text(self) -> bytes:
        # libc++ puts the capacity and the size first, except on Apple's Arm.
        comes_third = sys.platform == "darwin" and platform.machine() == "x86_64"
        return ctypes.string_at(self.words[2 if comes_third else 0])


def _print_config(core: str) -> None:
    # On Windows a host also finds DLLs on PATH, where Python does not look.
    library = open_library(Path(core), map(Path, filter(None, os.get_exec_path())))
    for symbol, abi in _SHOW_CONFIG.items():
        if show_config := getattr(library, symbol, None):
            show_config.restype = _LongString
            print(f"ABI={abi}", show_config().text.decode(errors="replace"))


def _find_core_library(folder: Path) -> Path | None:
    if folder.name in _CORE_NAMES and folder.is_file():
        return folder
    patterns = (f"{inner}/{name}" for inner in _SUBFOLDERS for name in _CORE_NAMES)
    return next((file for pattern in patterns for file in sorted(folder.glob(pattern))), None)


def _identify(core: Path) -> TorchBuild:
    command = [sys.executable, "-m", __name__, str(core.absolute())]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace")
    found = re.search(r"ABI=(\w+).*TORCH_VERSION=(\d+\.\d+\.\d+)", child.stdout, re.DOTALL)
    if not found:
        cause = child.stderr.strip().rpartition("\n")[2] or "it tells no version"
        raise OpwheelError(
            f"{core} has no headers beside it, and cannot be asked for its version ({cause}). "
            "Name the version with --torch."
        )
    return TorchBuild(found[2], found[1])


def read_folder(folder: Path) -> Libtorch:
    """Any libtorch. For one without headers, `include_dir` does not exist."""
    folder = absolute(folder)
    try:
        return inspect_libtorch(folder)
    except OpwheelError:
        core = _find_core_library(folder)
        if not core:
            raise OpwheelError(f"{folder} is not a libtorch folder: it has no torch_cpu") from None
    return Libtorch(_identify(core), core / "no headers", core.parent)


if __name__ == "__main__":
    try:
        _print_config(sys.argv[1])
    except OSError as error:
        sys.exit(f"OSError: {error}")

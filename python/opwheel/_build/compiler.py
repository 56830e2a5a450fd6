"""Finds a compiler, and tells it from others, without starting it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .._base.cache import digest, key_of
from .._base.errors import OpwheelError
from .flags import read_flags

SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
# These too change what the tools make.
_STEERING_VARIABLES = (
    "CCC_OVERRIDE_OPTIONS",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LD_RUN_PATH",
    "MACOSX_DEPLOYMENT_TARGET",
    "NVCC_APPEND_FLAGS",
    "NVCC_PREPEND_FLAGS",
    "SDKROOT",
)
_USUAL_NAMES = ("c++", "g++", "clang++")
_LAUNCHERS = ("ccache", "sccache")
# Clang is too large to read on every load. Its build id is near the start.
_BYTES_READ = 2 << 20


def search_path(variable: str) -> list[Path]:
    listed = os.environ.get(variable, "").split(os.pathsep)
    return [Path(folder).absolute() for folder in listed if folder]


def _find(name: str, folder: str | None = None) -> Path | None:
    found = shutil.which(name, path=folder)
    return Path(found).absolute() if found else None


def _behind_launcher(program: Path) -> Path:
    """ccache poses as a compiler through a link, and runs the next of that name on PATH."""
    if program.resolve().name not in _LAUNCHERS:
        return program
    candidates = (_find(program.name, folder) for folder in os.get_exec_path())
    real = (each for each in candidates if each and each.resolve().name not in _LAUNCHERS)
    return next(real, program)


def program_identity(program: Path) -> str:
    """By content, so that it is the same on each node of a cluster."""
    try:
        with program.open("rb") as file:
            return f"{program.stat().st_size}-{digest(file.read(_BYTES_READ))}"
    except OSError:
        return str(program.resolve())


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]  # as in ("/usr/bin/ccache", "/usr/bin/g++", "-m64")

    @property
    def _programs(self) -> dict[str, Path]:
        named = (word for word in self.command if Path(word).is_absolute() and _find(word))
        return {word: _behind_launcher(Path(word)) for word in named}

    @property
    def program(self) -> Path:
        """The compiler proper."""
        return list(self._programs.values())[-1]

    @property
    def identity(self) -> str:
        programs = self._programs
        words = (word for word in self.command if Path(word).name not in _LAUNCHERS)
        return key_of(
            [program_identity(programs[word]) if word in programs else word for word in words],
            [os.environ.get(name) for name in _STEERING_VARIABLES],
        )

    @property
    def flags(self) -> list[str]:
        programs = self._programs
        return [word for word in self.command if word not in programs]

    def preprocess(self, flags: list[str], text: str) -> subprocess.CompletedProcess[str]:
        command = [*self.command, *flags, "-x", "c++", "-E", "-"]
        return subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")

    @cached_property
    def is_clang(self) -> bool:
        return "__clang__" in self.preprocess(["-dM"], "").stdout


def _named_compiler(setting: str) -> Compiler:
    try:
        words = [setting] if _find(setting) else shlex.split(setting)
    except ValueError as error:
        raise OpwheelError(f"CXX is {setting!r}, which cannot be read ({error})") from None
    if not all(map(_find, words[: 2 if Path(words[0]).name in _LAUNCHERS else 1])):
        raise OpwheelError(f"CXX is {setting!r}, but there is no such C++ compiler")
    # Before the first flag, a word may be a program that another starts, as in "distcc g++".
    flags_from = next((at for at, w in enumerate(words) if w.startswith(("-", "@"))), len(words))
    programs = (str(_find(word) or word) for word in words[:flags_from])
    try:
        flags, include_dirs = read_flags("CXX", map(shlex.quote, words[flags_from:]))
    except ValueError as error:
        raise OpwheelError(str(error)) from None
    return Compiler((*programs, *flags, *(f"-I{each}" for each in include_dirs)))


def find_compiler() -> Compiler | None:
    if setting := os.environ.get("CXX", "").strip():
        return _named_compiler(setting)
    program = next(filter(None, map(_find, _USUAL_NAMES)), None)
    return Compiler((str(program),)) if program else None


def require_compiler(task: str) -> Compiler:
    if sys.platform == "win32":
        raise OpwheelError(f"Cannot {task}: just-in-time builds do not support Windows")
    if compiler := find_compiler():
        return compiler
    remedy = "xcode-select --install" if sys.platform == "darwin" else "apt-get install g++"
    raise OpwheelError(
        f"Cannot {task}: no C++ compiler was found on PATH (tried {', '.join(_USUAL_NAMES)}). "
        f"Install GCC or Clang, as with `{remedy}`, or name one in CXX."
    )

"""Finds a compiler, and tells it from others, without starting it."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from .._cache import digest, key_of
from .._errors import OpwheelError

_USUAL_NAMES = ("c++", "g++", "clang++")
_LAUNCHERS = ("ccache", "sccache")
# Clang is too large to read on every load. Its build id is near the start.
_BYTES_READ = 2 << 20


def _find(name: str, search_path: str | None = None) -> Path | None:
    found = shutil.which(name, path=search_path)
    return Path(found).absolute() if found else None


def _behind_launcher(program: Path) -> Path:
    """ccache poses as a compiler through a link, and runs the next of that name on PATH."""
    candidates = [program, *(_find(program.name, folder) for folder in os.get_exec_path())]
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
    program: Path  # the compiler proper

    @property
    def identity(self) -> str:
        flags = [word for word in self.command if word.startswith("-")]
        return key_of(program_identity(self.program), flags)


def _named_compiler(setting: str) -> Compiler:
    try:
        words = [setting] if _find(setting) else shlex.split(setting)
    except ValueError as error:
        raise OpwheelError(f"CXX is {setting!r}, which cannot be read ({error})") from None
    needed = 2 if Path(words[0]).name in _LAUNCHERS else 1
    programs = [found for word in words[:needed] if (found := _find(word))]
    if len(programs) < needed:
        raise OpwheelError(f"CXX is {setting!r}, but there is no such C++ compiler")
    return Compiler((*map(str, programs), *words[needed:]), _behind_launcher(programs[-1]))


def find_compiler() -> Compiler | None:
    if setting := os.environ.get("CXX", "").strip():
        return _named_compiler(setting)
    program = next(filter(None, map(_find, _USUAL_NAMES)), None)
    return Compiler((str(program),), _behind_launcher(program)) if program else None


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

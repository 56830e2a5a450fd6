"""Chooses the library for a torch, from metadata alone. Python builds one if none fits."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ._bare_libtorch import read_folder
from ._catalog import (
    Library,
    all_libraries,
    built_libraries,
    fetchable_pin,
    installed_libraries,
    matrix,
    source_folder,
)
from ._errors import OpwheelError
from ._installation import reinstall_command
from ._integrity import UnusableLibrary, read_library
from ._libtorch import Libtorch, TorchBuild, imported_torch, installed_libtorch, require_supported


@dataclass(frozen=True)
class Choice:
    library: Library
    torch: TorchBuild
    reason: str


def explain(problem: str, torch: TorchBuild, remedy: str) -> OpwheelError:
    present = [f"\n  {each.path.name}: {each.serves}" for each in all_libraries()]
    return OpwheelError(
        f"{problem}.\nFound: {torch}\nLibraries present:{''.join(present) or ' none'}\n"
        f"To mend this, run: {remedy}"
    )


def _verified(path: Path, torch: TorchBuild) -> Library:
    library = read_library(path)
    if not library.fits(torch):
        raise UnusableLibrary(f"is for {library.serves}")
    return library


def build_command(*options: object) -> str:
    """The command that builds a pinned library."""
    if not source_folder():
        return reinstall_command(rebuild=True)
    return shlex.join([sys.executable, "-m", "opwheel", "build", *map(str, options)])


def _checked(path: Path, torch: TorchBuild, was_built: bool) -> Choice:
    try:
        library = _verified(path, torch)
    except UnusableLibrary as problem:
        raise explain(f"{path} {problem}", torch, reinstall_command(rebuild=False)) from None
    origin = ", built on this machine" if was_built else ""
    reason = f"it is the {library.binding} library for {library.serves}{origin}"
    return Choice(library, torch, reason)


def _installed_libtorch() -> Libtorch | None:
    try:
        return installed_libtorch()
    except OpwheelError:  # it may have been stripped of its headers
        return None


def _choose(
    torch: TorchBuild, preferred_binding: str, find_libtorch: Callable[[], Libtorch | None]
) -> Choice | None:
    """Among pins: one built here for this very libtorch, the wheel's, any built here."""
    fitting = [library for library in installed_libraries() if library.fits(torch)]
    built: dict[Library, str] = {}
    if preferred_binding != "stable" or all(each.binding != "stable" for each in fitting):
        built = {each: identity for each, identity in built_libraries().items() if each.fits(torch)}
    libtorch = find_libtorch() if built else None
    identity = libtorch.identity if libtorch else None

    def rank(each: Library) -> tuple[bool, bool, int]:
        origin = 1 if each not in built else 0 if built[each] == identity else 2
        return each.binding != preferred_binding, each.abi != "new", origin

    best = min([*fitting, *built], key=rank, default=None)
    return _checked(best.path, torch, was_built=best in built) if best else None


def _build_for_python(torch: TorchBuild, may_build: bool) -> Choice:
    problem = "No opwheel library fits this torch"
    if os.environ.get("OPWHEEL_NO_BUILD", "") not in ("", "0"):
        raise explain(f"{problem}, and OPWHEEL_NO_BUILD forbids a build", torch, build_command())
    if not may_build or not source_folder():
        raise explain(problem, torch, build_command())

    from ._jit.own_library import build_own_library

    try:
        path = build_own_library(installed_libtorch())
    except OpwheelError as error:
        raise OpwheelError(f"{problem}, so one must be built.\n{error}") from None
    return _checked(path, torch, was_built=True)


def choose_for_python(may_build: bool = True) -> Choice:
    """Stable where it fits, since torch.compile needs what the shim adds to that one."""
    torch = imported_torch()
    named = os.environ.get("OPWHEEL_LIBRARY")
    if not named:
        choice = _choose(torch, "stable", _installed_libtorch)
        return choice or _build_for_python(torch, may_build)
    path = Path(named).expanduser().absolute()
    try:
        return Choice(_verified(path, torch), torch, "OPWHEEL_LIBRARY names it")
    except UnusableLibrary as problem:
        message = f"OPWHEEL_LIBRARY names {path}, which {problem}"
        raise explain(message, torch, "unset OPWHEEL_LIBRARY") from None


def choose_for_host(torch: TorchBuild, libtorch: Libtorch | None = None) -> Choice:
    """Pinned where it fits, since without Python only that one has gradients."""
    if choice := _choose(torch, "pinned", lambda: libtorch):
        return choice
    require_supported(torch, matrix())
    if libtorch:
        remedy = build_command("--libtorch", libtorch.library_dir)
    elif fetchable_pin(torch):
        remedy = build_command("--torch", torch.version, *["--abi", torch.abi] * bool(torch.abi))
    else:
        remedy = build_command("--libtorch") + " <its libtorch folder, with headers>"
    raise explain("No opwheel library fits this torch", torch, remedy)


def choose_for_folder(folder: Path) -> Choice:
    libtorch = read_folder(folder)
    return choose_for_host(libtorch.build, libtorch)

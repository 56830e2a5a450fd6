"""Chooses the library for a torch, from metadata alone. Python builds one if none fits."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.libtorch import (
    Libtorch,
    TorchBuild,
    imported_torch,
    installed_libtorch,
    require_supported,
)
from .._base.package_files import matrix, source_folder
from .._base.paths import absolute
from .._base.pins import fetchable_pin
from .._base.shell import python_command, unset_command, with_variable
from .._build.own_library import build_own_library
from .bare_libtorch import read_folder
from .catalog import Library, all_libraries, built_libraries, installed_libraries
from .flavor_choice import UnusableFlavor, flavor_for_python, library_of_flavor
from .installation import reinstall_command
from .integrity import UnusableLibrary, read_fitting_library

# Elsewhere a missing pin takes an install from source.
BUILDS_JUST_IN_TIME = sys.platform != "win32"
_SOME_LIBTORCH = "<its libtorch folder, with headers>"


@dataclass(frozen=True)
class Choice:
    library: Library
    torch: TorchBuild
    reason: str
    unused_flavor: str | None = None  # why an installed CUDA flavor was passed over


_warned: set[str] = set()


def explain(problem: str, torch: TorchBuild, remedy: str) -> OpwheelError:
    present = [f"\n  {each.path.name}: {each.serves}" for each in all_libraries()]
    return OpwheelError(
        f"{problem}.\nFound: {torch}\nLibraries present:{''.join(present) or ' none'}\n"
        f"To mend this, run: {remedy}"
    )


def build_command(*options: object) -> str:
    """The command that builds a pinned library."""
    if not source_folder() or not BUILDS_JUST_IN_TIME:
        return reinstall_command(rebuild=True)
    return python_command("opwheel", "build", *options)


def _checked(path: Path, torch: TorchBuild, was_built: bool) -> Choice:
    try:
        library = read_fitting_library(path, torch)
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


def _choose_cpu(
    torch: TorchBuild, preferred_binding: str, find_libtorch: Callable[[], Libtorch | None]
) -> Choice | None:
    """Among pins: one built here for this very libtorch, the wheel's, any built here."""
    fitting = [each for each in installed_libraries() if each.flavor == "cpu" and each.fits(torch)]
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


def _build_for_python(
    torch: TorchBuild, may_build: bool, problem: str = "No opwheel library fits this torch"
) -> Choice:
    if os.environ.get("OPWHEEL_NO_BUILD", "") not in ("", "0"):
        raise explain(f"{problem}, and OPWHEEL_NO_BUILD forbids a build", torch, build_command())
    if not may_build or not source_folder() or not BUILDS_JUST_IN_TIME:
        raise explain(problem, torch, build_command())

    try:
        path = build_own_library(installed_libtorch())
    except OpwheelError as error:
        raise OpwheelError(f"{problem}, so one must be built.\n{error}") from None
    return _checked(path, torch, was_built=True)


def _choice_of(library: Library, torch: TorchBuild) -> Choice:
    reason = f"it is {library.flavor}'s {library.binding} library for {library.serves}"
    if torch.cuda:
        reason += f", and torch is built for CUDA {torch.cuda}"
    return Choice(library, torch, reason)


def _choose_named_flavor(flavor: str, torch: TorchBuild, preferred_binding: str) -> Choice:
    try:
        return _choice_of(library_of_flavor(flavor, torch, preferred_binding), torch)
    except UnusableFlavor as error:
        raise explain(error.problem, torch, error.remedy) from None


def _choose_cpu_for_python(torch: TorchBuild, may_build: bool) -> Choice:
    return _choose_cpu(torch, "stable", _installed_libtorch) or _build_for_python(torch, may_build)


def _choose_any_flavor(torch: TorchBuild, may_build: bool) -> Choice:
    try:
        if library := flavor_for_python(torch):
            return _choice_of(library, torch)
        unused = None
    except UnusableFlavor as error:
        unused = (
            f"opwheel runs on the CPU only: {error.problem}.\nTo mend this, run: {error.remedy}"
        )
    if unused and unused not in _warned:
        _warned.add(unused)
        warnings.warn(unused, stacklevel=1)
    return replace(_choose_cpu_for_python(torch, may_build), unused_flavor=unused)


def choose_for_python(may_build: bool = True, flavor: str | None = None) -> Choice:
    """Stable where it fits, since torch.compile needs what the shim adds to that one."""
    torch = imported_torch()
    if flavor == "cpu":
        return _choose_cpu_for_python(torch, may_build)
    if flavor:
        return _choose_named_flavor(flavor, torch, "stable")
    named = os.environ.get("OPWHEEL_LIBRARY")
    if not named:
        return _choose_any_flavor(torch, may_build)
    path = absolute(named)
    try:
        return Choice(read_fitting_library(path, torch), torch, "OPWHEEL_LIBRARY names it")
    except UnusableLibrary as problem:
        message = f"OPWHEEL_LIBRARY names {path}, which {problem}"
        raise explain(message, torch, unset_command("OPWHEEL_LIBRARY")) from None


def choose_for_classes() -> Choice:
    """A pinned library, to load beside the stable one."""
    torch = imported_torch()
    choice = _choose_cpu(torch, "pinned", _installed_libtorch)
    if choice and choice.library.binding == "pinned":
        return choice
    problem = "torchtext's classes need a pinned opwheel library, and none fits this torch"
    return _build_for_python(torch, True, problem)


def choose_for_host(
    torch: TorchBuild, libtorch: Libtorch | None = None, flavor: str = "cpu"
) -> Choice:
    """Pinned where it fits, since without Python only that one has gradients."""
    if flavor != "cpu":
        return _choose_named_flavor(flavor, torch, "pinned")
    if choice := _choose_cpu(torch, "pinned", lambda: libtorch):
        return choice
    require_supported(torch, matrix())
    if not BUILDS_JUST_IN_TIME:
        has_headers = libtorch and libtorch.include_dir.is_dir()
        folder = libtorch.library_dir if libtorch and has_headers else _SOME_LIBTORCH
        remedy = with_variable("OPWHEEL_LIBTORCH", folder, reinstall_command(rebuild=True))
    elif libtorch:
        remedy = build_command("--libtorch", libtorch.library_dir)
    elif fetchable_pin(matrix(), torch):
        remedy = build_command("--torch", torch.version, *["--abi", torch.abi] * bool(torch.abi))
    else:
        remedy = f"{build_command('--libtorch')} {_SOME_LIBTORCH}"
    raise explain("No opwheel library fits this torch", torch, remedy)


def choose_for_folder(folder: Path, flavor: str = "cpu") -> Choice:
    libtorch = read_folder(folder)
    return choose_for_host(libtorch.build, libtorch, flavor)

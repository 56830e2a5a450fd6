"""Chooses the library for a torch, from metadata alone."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from ._bare_libtorch import find_core_library, identify
from ._catalog import Library, fetchable_pin, installed_libraries
from ._errors import OpwheelError
from ._installation import reinstall_command
from ._integrity import UnusableLibrary, read_library
from ._libtorch import TorchBuild, imported_torch, inspect_libtorch


@dataclass(frozen=True)
class Choice:
    library: Library
    torch: TorchBuild
    reason: str


def explain(problem: str, torch: TorchBuild, remedy: str) -> OpwheelError:
    present = [f"\n  {each.path.name}: {each.serves}" for each in installed_libraries()]
    return OpwheelError(
        f"{problem}.\nFound: {torch}\nLibraries present:{''.join(present) or ' none'}\n"
        f"To mend this, run: {remedy}"
    )


def _verified(path: Path, torch: TorchBuild) -> Library:
    library = read_library(path)
    if not library.fits(torch):
        raise UnusableLibrary(f"is for {library.serves}")
    return library


def _choose(torch: TorchBuild, preferred_binding: str, build_settings: str = "") -> Choice:
    fitting = [library for library in installed_libraries() if library.fits(torch)]
    if not fitting:
        remedy = build_settings + reinstall_command(rebuild=True)
        raise explain("No opwheel library fits this torch", torch, remedy)
    best = min(fitting, key=lambda each: (each.binding != preferred_binding, each.abi != "new"))
    try:
        library = _verified(best.path, torch)
    except UnusableLibrary as problem:
        raise explain(f"{best.path} {problem}", torch, reinstall_command(rebuild=False)) from None
    return Choice(library, torch, f"it is the {library.binding} library for {library.serves}")


def choose_for_python() -> Choice:
    """Stable where it fits, since torch.compile needs what the shim adds to that one."""
    torch = imported_torch()
    named = os.environ.get("OPWHEEL_LIBRARY")
    if not named:
        return _choose(torch, "stable")
    path = Path(named).expanduser().absolute()
    try:
        return Choice(_verified(path, torch), torch, "OPWHEEL_LIBRARY names it")
    except UnusableLibrary as problem:
        message = f"OPWHEEL_LIBRARY names {path}, which {problem}"
        raise explain(message, torch, "unset OPWHEEL_LIBRARY") from None


def choose_for_host(torch: TorchBuild, headers: Path | None = None) -> Choice:
    """Pinned where it fits, since without Python only that one has gradients.

    `headers` is a folder that a missing library could be built against.
    """
    if headers:
        setting = f"OPWHEEL_LIBTORCH={shlex.quote(str(headers))}"
    elif pin := fetchable_pin(torch):
        setting = f"OPWHEEL_PINS={pin}"
    else:
        setting = "OPWHEEL_LIBTORCH=<its libtorch folder, with headers>"
    return _choose(torch, "pinned", f"{setting} ")


def choose_for_folder(folder: Path) -> Choice:
    folder = folder.expanduser().absolute()
    try:
        build = inspect_libtorch(folder).build
    except OpwheelError:
        core = find_core_library(folder)
        if not core:
            raise OpwheelError(f"{folder} is not a libtorch folder: it has no torch_cpu") from None
        return choose_for_host(identify(core))
    return choose_for_host(build, folder)

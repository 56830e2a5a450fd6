"""Loads a new library in a child process, to learn what it registers.

A static initialiser that crashes would also take down whoever loads the library.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from .._base.errors import OpwheelError
from .._torch.loader import loaded_library
from .names import Names, Watch
from .opening import InitialiserFailed, import_module, open_library

_TIMEOUT_SECONDS = 600
_LINES_SHOWN = 6


class _ChildDied(Exception):
    pass


def _mapped_libraries() -> set[str]:
    """By their resolved paths."""
    if sys.platform == "darwin":
        dyld = ctypes.CDLL(None)
        dyld._dyld_get_image_name.restype = ctypes.c_char_p
        names = map(dyld._dyld_get_image_name, range(dyld._dyld_image_count()))
        return {os.path.realpath(os.fsdecode(name)) for name in names if name}
    try:
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    except OSError:
        return set()
    return set(re.findall(r"^\S+ r-x\S .*? (/.*)", maps, re.MULTILINE))


def _open_all(paths: tuple[str, ...]) -> None:
    """In rounds, since one may load only after another."""
    for _ in paths:
        for path in paths:
            with suppress(OSError):
                ctypes.CDLL(path)


def _in_child(report: str, library: str, module: str, *loaded_before: str) -> None:
    _open_all(loaded_before)
    path = Path(library)
    found: dict[str, Any] = {}
    watch, before = Watch(path), _mapped_libraries()
    # An exception does no harm, and may come only from what this process lacks.
    try:
        open_library(path)
    except InitialiserFailed:
        found = {"names": Names(ops=[], classes=[], namespaces=[], threw=True)}
    except OSError:
        pass
    else:
        brought = sorted(_mapped_libraries() - before - {str(path.resolve())})
        with suppress(Exception):
            if module:
                import_module(path, module)
        found = {"names": watch.added(), "brought": brought}
    Path(report).write_text(json.dumps(found))


def _run_child(library: Path, module: str | None, loaded_before: list[str]) -> dict[str, Any]:
    report = library.parents[1] / "trial.json"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", __name__, str(report), str(library), module or ""]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    child = subprocess.run(
        [*command, *loaded_before],
        cwd=report.parent,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    with suppress(OSError, ValueError):
        return json.loads(report.read_text())
    said = child.stderr.partition("\nException raised from")[0].strip().splitlines()
    raise _ChildDied("\n".join([f"(status {child.returncode})", *said[-_LINES_SHOWN:]]))


def _loaded_here() -> list[str]:
    ours = loaded_library()
    return [*([str(ours)] if ours else []), *sorted(torch.ops.loaded_libraries)]


def _names(library: Path, module: str | None) -> Names | None:
    # Alone first, since an earlier build of it may be among the others. But it may need them.
    try:
        found = _run_child(library, module, [])
    except _ChildDied as alone:
        others = _loaded_here()
        if not others:
            raise
        try:
            return _run_child(library, module, others).get("names")
        except _ChildDied:
            raise alone from None
    if found.get("names", {}).get("threw") and (others := _loaded_here()):
        found = _run_child(library, module, others)
    # What the libraries that it links register is not its own.
    elif found.get("brought"):
        found = _run_child(library, module, found["brought"])
    return found.get("names")


def try_loading(library: Path, module: str | None, task: str) -> Names | None:
    """None if the library cannot be loaded there, but does no harm."""
    try:
        return _names(library, module)
    except _ChildDied as death:
        raise OpwheelError(f"Cannot {task}: loading the library ends the process {death}") from None
    except subprocess.TimeoutExpired:
        raise OpwheelError(
            f"Cannot {task}: the library had not loaded after {_TIMEOUT_SECONDS} s"
        ) from None


if __name__ == "__main__":
    _in_child(*sys.argv[1:])

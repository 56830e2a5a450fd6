"""Loads a new library in a child process, to learn what it registers.

A mistake in a registration, such as a bad schema, aborts whoever loads the library.
"""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import torch

from .._errors import OpwheelError
from .names import Names, Watch
from .opening import import_module, open_library

_TIMEOUT_SECONDS = 600
_LINES_SHOWN = 6


def _in_child(report: str, library: str, module: str, *loaded_before: str) -> None:
    for each in loaded_before:
        with suppress(OSError):
            ctypes.CDLL(each)
    watch, names = Watch(Path(library)), None
    # An exception does no harm, and may come only from what this process lacks.
    with suppress(Exception):
        open_library(Path(library))
        if module:
            import_module(Path(library), module)
        names = watch.added()
    Path(report).write_text(json.dumps(names))


def _loaded_here() -> list[str]:
    from .._loader import loaded_library

    ours = loaded_library()
    return [*([str(ours)] if ours else []), *sorted(torch.ops.loaded_libraries)]


def _cause(child: subprocess.CompletedProcess[str]) -> str:
    said = child.stderr.partition("\nException raised from")[0].strip().splitlines()
    return "\n".join([f"(status {child.returncode})", *said[-_LINES_SHOWN:]])


def try_loading(library: Path, module: str | None, task: str) -> Names | None:
    """None if the library cannot be loaded there, but does no harm."""
    folder = library.parents[1]
    report = folder / "names.json"
    command = [sys.executable, "-m", __name__, str(report), str(library), module or ""]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # Alone first, since an earlier build of it may be among the others. But it may need them.
    others, causes = _loaded_here(), []
    for loaded_before in [[], others] if others else [[]]:
        try:
            child = subprocess.run(
                [*command, *loaded_before],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise OpwheelError(
                f"Cannot {task}: the library had not loaded after {_TIMEOUT_SECONDS} s"
            ) from None
        with suppress(OSError, ValueError):
            return json.loads(report.read_text())
        causes.append(_cause(child))
    raise OpwheelError(f"Cannot {task}: loading the library ends the process {causes[0]}")


if __name__ == "__main__":
    _in_child(*sys.argv[1:])

"""Runs build commands side by side, through ninja."""

from __future__ import annotations

import errno
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import OpwheelError
from .._base.progress import say
from .._base.shell import python_command
from .compiler import SEARCH_VARIABLES, search_path

_NINJA_OWN_LINE = re.compile(r"\[\d+/\d+\] |FAILED: |ninja: build stopped")
_LINES_SHOWN = 80


class CommandFailed(OpwheelError):
    output = ""  # all that was said, of which the message has the start


@dataclass(frozen=True)
class Step:
    output: str  # a plain name, in the folder of the build
    command: Sequence[str]

    @property
    def shell(self) -> str:
        return shlex.join(self.command)


def _ninja_program(task: str) -> str:
    # The environment's own scripts are not on PATH unless it has been activated.
    folder = None
    with suppress(ImportError):
        import ninja

        folder = getattr(ninja, "BIN_DIR", None)
    if found := (folder and shutil.which("ninja", path=folder)) or shutil.which("ninja"):
        return str(Path(found).absolute())
    remedy = python_command("pip", "install", "ninja")
    raise OpwheelError(f"Cannot {task}: ninja was not found. To mend this, run: {remedy}")


def _jobs() -> int:
    if setting := os.environ.get("MAX_JOBS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise OpwheelError(f"MAX_JOBS is {setting!r}, but must be a positive number")
        return int(setting)
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _write_file(steps: Sequence[Step], folder: Path) -> None:
    # Paths appear in commands alone, where only "$" and a line's end mean something to ninja.
    lines = ["rule run", "  command = $shell", "  description = $out"]
    for step in steps:
        if re.search("[\r\n]", step.shell):
            raise OpwheelError(f"A path or a flag has a line break in it: {step.shell!r}")
        lines += [f"build {step.output}: run", f"  shell = {step.shell.replace('$', '$$')}"]
    for step in steps:
        # ninja would take a file of an earlier run, by the same command, to be up to date.
        (folder / step.output).unlink(missing_ok=True)
    (folder / "build.ninja").write_bytes(os.fsencode("\n".join([*lines, ""])))


def _diagnostics(lines: list[str], steps: Sequence[Step]) -> str:
    commands = {step.shell for step in steps}
    lines = [line for line in lines if line not in commands and not _NINJA_OWN_LINE.match(line)]
    if len(lines) > _LINES_SHOWN:
        first = next((at for at, line in enumerate(lines) if "error: " in line), 0)
        lines = lines[max(0, first - 10) :][:_LINES_SHOWN]
        lines.append("(There is more, which verbose=True or --verbose shows.)")
    return "\n".join(lines)


def build_environment() -> dict[str, str]:
    # Temporary files go where they are swept up. Messages are in English, to be searched.
    environment = {**os.environ, "TMPDIR": ".", "LANGUAGE": "C", "NINJA_STATUS": "[%f/%t] "}
    # Else, with -g, ccache would tell builds apart by their folders, which all differ.
    environment["CCACHE_NOHASHDIR"] = "1"
    for name in SEARCH_VARIABLES:
        if folders := search_path(name):
            environment[name] = os.pathsep.join(map(str, folders))
    return environment


def run_steps(
    steps: Sequence[Step],
    folder: Path,
    task: str,
    verbose: bool,
    environment: dict[str, str] | None = None,
) -> None:
    """Raises OSError if the disk is full, and else CommandFailed with what the compiler said."""
    command = [_ninja_program(task), "-j", str(_jobs()), *["-v"] * verbose]
    _write_file(steps, folder)
    lines = []
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment or build_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as ninja:
        try:
            for line in ninja.stdout or ():
                lines.append(line.rstrip("\n"))
                if verbose:
                    say(lines[-1])
        except BaseException:
            ninja.terminate()  # it ends its compilers
            raise
    if ninja.returncode == 0:
        return
    for code in errno.ENOSPC, errno.EDQUOT:
        if any(os.strerror(code) in line for line in lines):
            raise OSError(code, os.strerror(code))
    said = _diagnostics(lines, steps) or f"ninja ended with status {ninja.returncode}"
    failure = CommandFailed(f"Cannot {task}:\n{said}")
    failure.output = "\n".join(lines)
    raise failure

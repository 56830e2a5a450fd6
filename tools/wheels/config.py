"""What [tool.cibuildwheel] says for this system."""

from __future__ import annotations

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

from opwheel._base.errors import OpwheelError

SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")
# These choose or prepare the machine, which toolchain.py does here.
_FOR_THE_MACHINE = {"archs", "before-all", "build", "environment-pass", "skip"}
_SYSTEMS = {"linux", "macos", "windows"}


@dataclass(frozen=True)
class Config:
    environment: dict[str, str]
    before_build: str
    build_arguments: list[str]
    repair_command: str
    audit_requires: list[str]
    audit_command: str
    test_requires: list[str]
    test_command: str


def _command(value: str | list[str]) -> str:
    return value if isinstance(value, str) else " && ".join(value)


def read_config(pyproject: Path, system: str = SYSTEM) -> Config:
    """Refuses a setting that it would not follow, so that the two ways to build cannot part."""
    table = tomllib.loads(pyproject.read_text(encoding="utf-8"))["tool"]["cibuildwheel"]
    left: dict[str, Any] = {**table, **table.get(system, {})}
    frontend = left.pop("build-frontend")
    if frontend["name"] != "build":
        raise OpwheelError(f"{pyproject}: the build-frontend is {frontend['name']}, and not build")
    settings = [f"-C{key}={value}" for key, value in left.pop("config-settings").items()]
    config = Config(
        environment=left.pop("environment"),
        before_build=_command(left.pop("before-build")),
        build_arguments=[*settings, *frontend["args"]],
        repair_command=_command(left.pop("repair-wheel-command")),
        audit_requires=left.pop("audit-requires"),
        audit_command=_command(left.pop("audit-command")),
        test_requires=left.pop("test-requires"),
        test_command=_command(left.pop("test-command")),
    )
    unknown = [key for key in left.keys() - _FOR_THE_MACHINE - _SYSTEMS if "-image" not in key]
    unknown += [f"environment.{name}" for name, text in config.environment.items() if "$" in text]
    if unknown:
        raise OpwheelError(f"{pyproject}: tools/wheels cannot follow {', '.join(sorted(unknown))}")
    return config


def filled(command: str, **placeholders: object) -> str:
    """For a shell. Other braces stay, as they do in cibuildwheel."""
    for name, value in placeholders.items():
        command = command.replace(f"{{{name}}}", shlex.quote(str(value)))
    return command

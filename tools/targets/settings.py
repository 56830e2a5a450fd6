"""The variables that make hands on, and what every target runs with."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nox

from tools import ROOT

_CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("OPWHEEL_CACHE") or _CACHES / "opwheel").absolute()
WERROR = os.environ.get("WERROR", "OFF")
STRICT = ["--strict"] * (WERROR == "ON")
BRIEF = bool(os.environ.get("BRIEF"))
# Named alike in every build, since ccache tells compilers apart by their names.
CXX = os.environ.get("CXX", "c++")

# These would send a build or a test to another torch or library than the target means.
for _name in "LIBTORCH", "LIBRARY", "PINS", "NO_BUILD", "FLAVOR":
    os.environ.pop(f"OPWHEEL_{_name}", None)
# The environments come without bytecode, and hundreds of test processes import torch.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPWHEEL_CACHE"] = str(CACHE)
# From 1.29 on, onnxruntime reports each model that it opens to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("MICROMAMBA", "micromamba")

Body = Callable[[nox.Session], None]


def words(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def target(*requires: str, name: str | None = None) -> Callable[[Body], Any]:
    """Named as its function, with hyphens. Those in MADE count as done, as make's -o has it."""

    def add(body: Body) -> Any:
        wanted = [each for each in requires if each not in words("MADE")]
        own = name or body.__name__.replace("_", "-")
        return nox.session(name=own, python=False, requires=wanted)(body)

    return add


def group(name: str, *members: str) -> None:
    target(*members, name=name)(lambda session: None)


def run(session: nox.Session, command: Sequence[object], **variables: object) -> None:
    """A failure ends the run."""
    session.run(*map(str, command), env={key: str(x) for key, x in variables.items()})


def output_of(session: nox.Session, *command: str) -> str:
    return str(session.run(*command, silent=True, stderr=None, log=False)).strip()


def files(pattern: str) -> list[Path]:
    found = sorted(ROOT.glob(pattern))
    if not found:
        raise FileNotFoundError(f"No file matches {pattern}")
    return found

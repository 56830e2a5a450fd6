"""Reads a path that a user gives."""

from __future__ import annotations

import os
from pathlib import Path


def absolute(path: str | os.PathLike[str]) -> Path:
    """As in a shell, a ~ that names no home is part of the name. Path.expanduser would raise."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111

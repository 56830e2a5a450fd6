"""Audits a file, as a wheel or as a bare library."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path

from .faults import Fault
from .library import library_faults
from .wheel import wheel_faults


def audit_file(path: Path, complete: bool = False) -> list[str]:
    """A line for each fault. `complete` asks a wheel for all that the matrix lists."""
    try:
        if path.suffix == ".whl":
            faults = list(wheel_faults(path, complete))
        else:
            faults = list(library_faults(path.name, path.read_bytes()))
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        faults = [Fault("unreadable", error)]
    return [f"{path.name}: {fault}" for fault in faults]

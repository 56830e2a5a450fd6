"""Remembers the steps that are done, so that a run resumes where the last one stopped."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from opwheel._base.cache import digest_of_file, key_of


def key_of_files(paths: Iterable[Path]) -> str:
    """Of their names and contents. A folder stands for all that is in it."""
    files = [file for path in paths for file in sorted([path, *path.rglob("*")]) if file.is_file()]
    sources = [file for file in files if "__pycache__" not in file.parts]
    return key_of([(str(file), digest_of_file(file)) for file in sources])


def key_of_wheel(wheel: Path) -> str:
    """Of its contents alone: a wheel that was only packed anew needs no second test."""
    with zipfile.ZipFile(wheel) as archive:
        (record,) = (name for name in archive.namelist() if name.endswith(".dist-info/RECORD"))
        return key_of(wheel.name, sorted(archive.read(record).decode().splitlines()))


def once(stamp: Path, key: str, step: Callable[[], None]) -> bool:
    """Takes the step, unless it last ended well with this key. Tells whether it took it."""
    if stamp.is_file() and stamp.read_text() == key:
        return False
    stamp.unlink(missing_ok=True)
    step()
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.write_text(key)
    return True

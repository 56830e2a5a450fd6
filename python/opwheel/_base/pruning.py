"""Removes old builds from a cache, whenever a new one is made.

Note [Claims]
A process claims an entry before it loads it: it holds a shared lock on the manifest from then on,
and sets that file's time if it may. An entry goes only under the exclusive lock, and by a rename,
so a process either has its claim or finds no entry. Neither side ever waits.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .cache import MANIFEST, entries_in, read_entry, remove_work_folder

if sys.platform != "win32":
    import fcntl

_KEPT_OF_A_SERIES = 8
_KEPT_BYTES = 5 << 30
_KEPT_SECONDS = 30 * 24 * 3600
_KEPT_SECONDS_WITHOUT_LOCKS = 24 * 3600
# Each takes a file descriptor. The earliest have long been loaded.
_MOST_CLAIMS = 128

# A build_directory may hold anything else too.
_FOLDER = re.compile(r".+-[0-9a-f]{24}")
_ENTRY = re.compile(r"[0-9a-f]{16}|[0-9a-f]{24}")
_WORK = re.compile(r"\.(work|[0-9a-f]{16})")
_REMOVED = re.compile(r"\.removed-[0-9a-f]{12}")

_claims: dict[tuple[int, int], int] = {}


def _try_lock(file: int, exclusively: bool) -> bool | None:
    """None if the file system cannot lock."""
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(file, (fcntl.LOCK_EX if exclusively else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def claim(entry: Path) -> bool:
    """False if it is being removed, or has been."""
    manifest = entry / MANIFEST
    try:
        # By its descriptor, since the end of the process is to close it without a warning.
        descriptor = os.open(manifest, os.O_RDONLY)
    except OSError:
        return False
    is_there = False
    with suppress(OSError):
        is_free = _try_lock(descriptor, exclusively=False) is not False
        is_there = is_free and os.path.samestat(os.fstat(descriptor), manifest.stat())
    if not is_there:
        os.close(descriptor)
        return False
    with suppress(OSError):
        os.utime(manifest)
    # Each step is atomic, so threads need no lock, which a fork could leave held.
    file = os.fstat(descriptor)
    if _claims.setdefault((file.st_dev, file.st_ino), descriptor) != descriptor:
        os.close(descriptor)
    for earlier in list(_claims)[:-_MOST_CLAIMS]:
        with suppress(KeyError):
            os.close(_claims.pop(earlier))
    return True


@dataclass(frozen=True)
class _Entry:
    path: Path
    series: str  # builds that differ only by edits
    claimed_at: float
    read_at: float  # also by hosts, and by those who cannot write here
    size: int


def _named(pattern: re.Pattern[str], folder: Path) -> list[Path]:
    named = (each for each in entries_in(folder) if pattern.fullmatch(each.name))
    return [each for each in named if not each.is_symlink()]


def _entries(folders: list[Path]) -> Iterator[_Entry]:
    for path in (each for folder in folders for each in _named(_ENTRY, folder)):
        with suppress(OSError, ValueError, LookupError, TypeError):
            library, facts = read_entry(path)
            if "digest" in facts:
                claimed_at = (path / MANIFEST).stat().st_mtime
                read_at = library.stat().st_atime if library.exists() else 0
                size = sum(file.stat().st_size for file in path.iterdir())
                yield _Entry(path, facts.get("series", str(path)), claimed_at, read_at, size)


def _remove(entry: _Entry) -> None:
    # NFS gives an exclusive lock only to a writer.
    with suppress(OSError), (entry.path / MANIFEST).open("r+b") as manifest:
        locked = _try_lock(manifest.fileno(), exclusively=True)
        claimed_at = os.fstat(manifest.fileno()).st_mtime
        if locked is None:
            locked = time.time() - max(claimed_at, entry.read_at) > _KEPT_SECONDS_WITHOUT_LOCKS
        if locked and claimed_at == entry.claimed_at:
            entry.path.rename(entry.path.with_name(f".removed-{os.urandom(6).hex()}"))


def prune(root: Path) -> None:
    """The entries lie two levels down. What cannot be removed stays, and fails nothing."""
    folders = _named(_FOLDER, root)
    later: Counter[str] = Counter()
    size = 0
    for entry in sorted(_entries(folders), key=lambda each: each.claimed_at, reverse=True):
        later[entry.series] += 1
        if (
            later[entry.series] > _KEPT_OF_A_SERIES
            or size + entry.size > _KEPT_BYTES
            or time.time() - max(entry.claimed_at, entry.read_at) > _KEPT_SECONDS
        ):
            _remove(entry)
        else:
            size += entry.size
    for folder in folders:
        removed, work = _named(_REMOVED, folder), _named(_WORK, folder)
        for each in removed:
            shutil.rmtree(each, ignore_errors=True)
        for each in work:
            remove_work_folder(each)
        if removed or work:
            with suppress(OSError):
                folder.rmdir()

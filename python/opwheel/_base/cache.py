"""The cache. An entry is a folder that appears whole or not at all, and then never changes."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import OpwheelError
from .lock import exclusive, remove_if_free
from .paths import absolute

MANIFEST = "manifest.json"
_ABANDONED_SECONDS = 24 * 3600


def cache_folder() -> Path:
    if named := os.environ.get("OPWHEEL_CACHE"):
        return absolute(named).resolve()
    try:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return caches.resolve() / "opwheel"
    except (KeyError, RuntimeError):
        raise OpwheelError("This user has no home folder. Set OPWHEEL_CACHE to a folder.") from None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def digest_of_file(path: Path) -> str | None:
    try:
        return digest(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError):
        return None


def key_of(*facts: object) -> str:
    return digest(json.dumps(facts, sort_keys=True).encode())


def this_system() -> list[str]:
    """What two machines that share a cache must have in common, to share a library."""
    return [platform.system(), platform.machine(), *platform.libc_ver()]


def seal(library: Path, facts: dict[str, Any]) -> None:
    """Writes the manifest beside a library that is about to be published."""
    manifest = {"file": library.name, "facts": {**facts, "digest": digest_of_file(library)}}
    library.with_name(MANIFEST).write_text(json.dumps(manifest))


def read_entry(entry: Path) -> tuple[Path, dict[str, Any]]:
    """Its library, and the facts that were sealed with it."""
    manifest = json.loads((entry / MANIFEST).read_text())
    return entry / manifest["file"], manifest["facts"]


def is_sealed(entry: Path, wanted: Callable[[dict[str, Any]], bool] = lambda facts: True) -> bool:
    """False too for an entry that a crash of the machine has damaged."""
    try:
        library, facts = read_entry(entry)
        return wanted(facts) and digest_of_file(library) == facts["digest"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


def entries_in(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _sweep(work: Path, locked: bool) -> None:
    """Removes what killed builds left. Those of other machines may still be running."""
    for staging in work.glob("partial-*"):
        with suppress(OSError):
            age = time.time() - staging.stat().st_mtime
            is_dead = locked and staging.name.startswith(_staging_prefix(locked))
            if is_dead or age > _ABANDONED_SECONDS:
                shutil.rmtree(staging, ignore_errors=True)


def _staging_prefix(locked: bool) -> str:
    return f"partial-{key_of(platform.node())[:8] if locked else 'unlocked'}-"


def remove_work_folder(work: Path) -> None:
    """Unless a build is using it."""
    remove_if_free(work, lambda locked: _sweep(work, locked))


def _publish(made: Path, entry: Path, is_intact: Callable[[Path], bool]) -> None:
    if entry.exists() and not is_intact(entry):
        with suppress(FileNotFoundError):
            entry.rename(made.with_name("damaged"))
    try:
        made.rename(entry)
    except OSError:
        # A process without the lock was faster.
        if not is_intact(entry):
            raise


def make_once(
    work: Path,
    task: str,
    find: Callable[[], Path | None],
    make: Callable[[Path], Path],
    is_intact: Callable[[Path], bool] = is_sealed,
) -> Path:
    """The entry that `find` gives, or else a new one. A hit writes nothing.

    `make` gets an empty folder under `work`, fills the subfolder `entry`, and says where that goes.
    """
    if found := find():
        return found
    try:
        with exclusive(work, task) as locked:
            if found := find():
                return found
            _sweep(work, locked)
            # Not mkdtemp, whose mode would keep the entry from other users.
            staging = work / (_staging_prefix(locked) + os.urandom(6).hex())
            try:
                (staging / "entry").mkdir(parents=True)
                entry = make(staging)
                _publish(staging / "entry", entry, is_intact)
                return entry
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        file = Path(error.filename) if isinstance(error.filename, (str, Path)) else work
        if not (file.is_relative_to(work.parent) or work.is_relative_to(file)):
            raise OpwheelError(f"Cannot {task}: {file}: {error.strerror}") from error
        raise OpwheelError(
            f"Cannot {task}: the cache {work.parent} cannot be written "
            f"({error.strerror or error}). Name a writable folder that has room, "
            "in OPWHEEL_CACHE or an extension's build_directory."
        ) from error

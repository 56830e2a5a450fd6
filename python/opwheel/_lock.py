"""Lets one process at a time make a cache entry.

Note [The lock only saves work]
The operating system releases the lock when its holder dies. But a holder can also be suspended, or
leave the lock to a forked child, and some network file systems cannot lock. So the holder keeps
rewriting a file, and a process that sees no such sign of life goes on without the lock. That is
safe, since each builds in a folder of its own and publishes by renaming it.
"""

from __future__ import annotations

import errno
import itertools
import os
import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ._progress import say

_BEAT_SECONDS = 1.0
_PATIENCE_SECONDS = 30.0
_MOST_LOSSES = 5
_CANNOT_LOCK = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def _heartbeat(file: Path) -> Iterator[None]:
    done = threading.Event()

    def beat() -> None:
        for count in itertools.count():
            with suppress(OSError):
                file.write_text(f"process {os.getpid()} on {platform.node()}\n{count}\n")
            if done.wait(_BEAT_SECONDS):
                return

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _last_beat(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""


def _acquire(folder: Path, task: str, held: ExitStack) -> bool:
    try:
        import filelock
    except ImportError:  # as in pip's isolated builds
        return False

    lock = filelock.FileLock(str(folder / "lock"))
    beat, heard_at, announced = "", time.monotonic(), None
    lost = 0
    while time.monotonic() - heard_at < _PATIENCE_SECONDS:
        try:
            # remove_if_free can take the folder away at any moment until the lock is held.
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=_BEAT_SECONDS)
            if (folder / "lock").exists():
                held.callback(lock.release)
                return True
            lock.release()
            continue
        except FileNotFoundError:
            lost += 1
            if lost > _MOST_LOSSES:
                raise
            continue
        except filelock.Timeout:
            pass
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _CANNOT_LOCK:
                raise
            return False
        # The file is empty for a moment in each beat.
        latest = _last_beat(folder / "holder") or beat
        if latest != beat:
            beat, heard_at = latest, time.monotonic()
        holder = beat.partition("\n")[0] or "another process"
        if holder != announced:
            say(f"waiting for {holder} to {task} (it holds {folder / 'lock'})")
            announced = holder
    say(f"{announced} has shown no life for {_PATIENCE_SECONDS:g} s; going on without it")
    return False


@contextmanager
def exclusive(folder: Path, task: str) -> Iterator[bool]:
    """Gives whether the lock is held. `task` completes "waiting for it to ..."."""
    with ExitStack() as held:
        locked = _acquire(folder, task, held)
        if locked:
            held.enter_context(_heartbeat(folder / "holder"))
        yield locked


def remove_if_free(folder: Path, clear: Callable[[bool], None]) -> None:
    """Never waits. `clear` is told whether the lock is held, and removes what else is there."""
    with suppress(ImportError, OSError), ExitStack() as held:
        import filelock

        try:
            held.enter_context(filelock.FileLock(str(folder / "lock")).acquire(timeout=0))
        except filelock.Timeout:
            return
        except (NotImplementedError, OSError):
            clear(False)
            if time.time() - folder.stat().st_mtime < _PATIENCE_SECONDS:
                return
        else:
            clear(True)
        if {each.name for each in folder.iterdir()} <= {"holder", "lock"}:
            (folder / "holder").unlink(missing_ok=True)
            (folder / "lock").unlink(missing_ok=True)
            held.close()  # NFS keeps a file for as long as it is open
            folder.rmdir()

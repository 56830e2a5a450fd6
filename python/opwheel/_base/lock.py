"""Lets one process at a time make a cache entry.

Note [The lock only saves work]
The operating system releases the lock when its holder dies. But a holder can also be suspended, or
leave the lock to a forked child, and some network file systems cannot lock. So a process that does
not get the lock in time goes on without it. That is safe, since each builds in a folder of its own
and publishes by renaming it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .progress import say

# Longer than most builds take.
_PATIENCE_SECONDS = 300


def _acquire(file: Path, held: ExitStack, seconds: float) -> bool | None:
    """False if another process keeps it, and None if it cannot be had at all."""
    try:
        import filelock  # a host's `pip install --no-deps` lacks it

        held.enter_context(filelock.FileLock(file).acquire(timeout=seconds))
    except (ImportError, NotImplementedError, OSError) as error:
        return False if isinstance(error, TimeoutError) else None
    # remove_if_free can take the file away at any moment until the lock is held.
    return file.exists() or None


@contextmanager
def exclusive(folder: Path, task: str) -> Iterator[bool]:
    """Gives whether the lock is held. `task` completes "waiting for it to ..."."""
    file = folder / "lock"
    with ExitStack() as held:
        locked = _acquire(file, held, seconds=1)
        if locked is False:
            say(f"waiting up to {_PATIENCE_SECONDS} s for another process to {task} ({file})")
            locked = _acquire(file, held, _PATIENCE_SECONDS)
        if locked is False:
            say("going on without that process")
        yield bool(locked)


def remove_if_free(folder: Path, clear: Callable[[bool], None]) -> None:
    """Never waits. `clear` is told whether the lock is held, and removes what else is there."""
    file = folder / "lock"
    with suppress(OSError), ExitStack() as held:
        locked = _acquire(file, held, seconds=0)
        if locked is False:
            return
        clear(bool(locked))
        if set(folder.iterdir()) <= {file}:
            file.unlink(missing_ok=True)
            held.close()  # NFS keeps a file for as long as it is open
            folder.rmdir()

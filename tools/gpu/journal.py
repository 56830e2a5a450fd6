"""What has run, and how it ended. The workers share it, and a later command goes on from it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from pathlib import Path

WAITING, RUNNING, PASSED, FAILED = "waiting", "running", "passed", "failed"
# It has passed, but a sanitizer gives its verdict only as the process ends.
UNJUDGED = "unjudged"


class Journal:
    """A run is one command's list of tests. A worker is one process of that command."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._database = sqlite3.connect(file, timeout=60)
        self._do("PRAGMA synchronous = OFF")
        self._do(
            "CREATE TABLE IF NOT EXISTS tests "
            "(run, test, state, worker, seconds, PRIMARY KEY (run, test)) WITHOUT ROWID"
        )

    def _do(self, statement: str, *values: object) -> sqlite3.Cursor:
        with self._database:
            return self._database.execute(statement, values)

    def enter(self, run: str, tests: Iterable[str]) -> None:
        insert = "INSERT OR IGNORE INTO tests (run, test, state) VALUES (?, ?, ?)"
        with self._database:
            self._database.executemany(insert, ((run, test, WAITING) for test in tests))

    def claim(self, run: str, test: str, worker: str) -> bool:
        """False if it has run, or another worker has it."""
        update = "UPDATE tests SET state = ?, worker = ? WHERE run = ? AND test = ? AND state = ?"
        return bool(self._do(update, RUNNING, worker, run, test, WAITING).rowcount)

    def record(self, run: str, test: str, state: str, seconds: float | None = None) -> None:
        self.enter(run, [test])
        update = "UPDATE tests SET state = ?, seconds = ? WHERE run = ? AND test = ?"
        self._do(update, state, seconds, run, test)

    def change(self, worker: str, old: str, new: str) -> None:
        self._do("UPDATE tests SET state = ? WHERE worker = ? AND state = ?", new, worker, old)

    def tests(self, run: str, state: str) -> list[str]:
        found = self._do("SELECT test FROM tests WHERE run = ? AND state = ?", run, state)
        return [test for (test,) in found]

    def taken_by(self, worker: str) -> dict[str, str]:
        """Each with its state."""
        return dict(self._do("SELECT test, state FROM tests WHERE worker = ?", worker))

    def has_started(self, run: str) -> bool:
        return bool(self._do("SELECT 1 FROM tests WHERE run = ?", run).fetchone())

    def go_on_with(self, sources: str) -> bool:
        """Forgets the results of other sources than those of this digest. True if any are kept."""
        mark = int(sources[:7], 16)
        if self._do("PRAGMA user_version").fetchone() != (mark,):
            self._do("DELETE FROM tests")
            self._do(f"PRAGMA user_version = {mark}")
        self._do("UPDATE tests SET state = ? WHERE state IN (?, ?)", WAITING, RUNNING, UNJUDGED)
        return bool(self._do("SELECT 1 FROM tests").fetchone())

    def forget_failures(self) -> None:
        """A failure outside any worker's test voids its whole run."""
        spoilt = "SELECT run FROM tests WHERE state = ? AND worker IS NULL"
        self._do(f"DELETE FROM tests WHERE run IN ({spoilt})", FAILED)
        self._do("UPDATE tests SET state = ? WHERE state = ?", WAITING, FAILED)

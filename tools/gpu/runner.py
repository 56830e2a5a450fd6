"""Runs commands until a deadline, each step into its own log."""

from __future__ import annotations

import json
import math
import os
import shlex
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tools import ROOT

from .journal import FAILED, PASSED, RUNNING, UNJUDGED, WAITING, Journal
from .steps import SANITIZER_STATUS, Run

_AS_WORKER = "-p", "tools.gpu.worker", "-pno:cacheprovider", "-qq", "--no-summary", "--tb=short"
_WORKER_FAULT = "a worker, outside any test"
_FAILURES_SHOWN = 10
# For each worker. After so many processes in a row without a pass, the machine is at fault.
_FRUITLESS_STARTS = 4
# A sanitized worker ends after these seconds, so that a deadline voids little.
_STINT = 90


def _end(process: subprocess.Popen[bytes]) -> None:
    """With its children. Ninja's are in groups of their own, and it ends them if it is asked."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(0.3)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass
class Runner:
    output: Path
    journal: Journal
    environment: dict[str, str]
    workers: int
    # By time.time(): after the first nothing starts, and at the second what runs is ended.
    last_start: float
    deadline: float

    def _log(self, step: str, text: str) -> None:
        with (self.output / f"{step}.log").open("a") as log:
            print(text, file=log)

    def _start(self, step: str, command: list[str], **variables: str) -> subprocess.Popen[bytes]:
        self._log(step, f"\n==> {shlex.join(command)}")
        environment = {**self.environment, **variables}
        with (self.output / f"{step}.log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
            )

    def outcome_of(self, step: str, command: list[str], patience: float = math.inf) -> str:
        end = min(self.deadline, time.time() + patience)
        try:
            process = self._start(step, command)
        except OSError as error:
            self._log(step, f"{command[0]} cannot be run: {error.strerror}")
            return FAILED
        try:
            while (status := process.poll()) is None and time.time() < end:
                time.sleep(0.05)
        finally:
            _end(process)
        if status is None and end < self.deadline:
            self._log(step, f"It had not ended after {patience} s.")
            return FAILED
        return WAITING if status is None else FAILED if status else PASSED

    def _start_worker(self, run: Run, worker: str) -> subprocess.Popen[bytes]:
        order = {
            "journal": str(self.journal.file),
            "run": run.name,
            "worker": worker,
            "until": self.last_start,
            "patience": run.patience,
            "stint": _STINT if run.is_judged_at_exit else math.inf,
            "success": UNJUDGED if run.is_judged_at_exit else PASSED,
        }
        # Else each has a thread for every core, and they spin on each other's.
        threads = str(max(1, len(os.sched_getaffinity(0)) // self.workers))
        return self._start(
            run.step,
            [*run.command, *_AS_WORKER],
            CHECK_ON_GPU=json.dumps(order),
            OMP_NUM_THREADS=threads,
            MKL_NUM_THREADS=threads,
            OMP_WAIT_POLICY="PASSIVE",
            **run.variables,
        )

    def _settle(self, run: Run, worker: str, status: int) -> list[str]:
        """For a worker that has ended by itself. Gives the states of its tests."""
        taken = self.journal.taken_by(worker)
        # A sanitizer's report does not tell the test, so it counts against all of them.
        blamed = (RUNNING, UNJUDGED) if status == SANITIZER_STATUS else (RUNNING,)
        faults = [test for test, state in taken.items() if state in blamed]
        if status and not faults:
            faults.append(_WORKER_FAULT)
        for test in faults:
            self._log(run.step, f"\nFAILED {test}\nThe process ended with the status {status}.")
            self.journal.record(run.name, test, FAILED)
        # It gives no verdict on a program that fails.
        self.journal.change(worker, UNJUDGED, WAITING if status else PASSED)
        return list(self.journal.taken_by(worker).values())

    def _run_tests(self, run: Run) -> None:
        live: dict[str, subprocess.Popen[bytes]] = {}
        wanted, fruitless = self.workers, 0
        try:
            while (live or wanted) and time.time() < self.deadline:
                for worker in (uuid.uuid4().hex[:12] for _ in range(wanted)):
                    live[worker] = self._start_worker(run, worker)
                time.sleep(0.05)
                wanted = 0
                for worker in [
                    each for each, process in live.items() if process.poll() is not None
                ]:
                    if states := self._settle(run, worker, live.pop(worker).returncode):
                        fruitless = 0 if PASSED in states else fruitless + 1
                        is_hopeful = fruitless < _FRUITLESS_STARTS * self.workers
                        wanted += is_hopeful and self._may_start(run)
        except OSError as error:
            self._log(run.step, f"{run.command[0]} cannot be run: {error.strerror}")
            self.journal.record(run.name, _WORKER_FAULT, FAILED)
        finally:
            for worker, process in live.items():
                _end(process)
                for state in RUNNING, UNJUDGED:
                    self.journal.change(worker, state, WAITING)

    def _may_start(self, run: Run) -> bool:
        return self._is_left(run) and time.time() < self.last_start

    def _is_left(self, run: Run) -> bool:
        return not self.journal.has_started(run.name) or bool(self.journal.tests(run.name, WAITING))

    def run_all(self, runs: list[Run]) -> None:
        """A failure does not stop the rest, since time on a GPU is dear."""
        for run in runs:
            if self._may_start(run):
                if run.is_pytest:
                    self._run_tests(run)
                else:
                    state = self.outcome_of(run.step, run.command, run.patience)
                    self.journal.record(run.name, run.name, state)
            print(*self._report(run), sep="\n", flush=True)
            if run.is_gate and not self.journal.tests(run.name, PASSED):
                print("None passed, so all else is left.")
                return

    def _report(self, run: Run) -> Iterator[str]:
        if not self.journal.has_started(run.name):
            yield f"{run.name}: left"
            return
        passed, failed, left = (self.journal.tests(run.name, x) for x in (PASSED, FAILED, WAITING))
        yield f"{run.name}: {len(passed)} passed, {len(failed)} failed, {len(left)} left"
        yield from (f"  FAILED {test}, see {run.step}.log" for test in failed[:_FAILURES_SHOWN])

    def verdict_on(self, runs: list[Run]) -> str:
        if any(self.journal.tests(run.name, FAILED) for run in runs):
            return FAILED
        return WAITING if any(map(self._is_left, runs)) else PASSED

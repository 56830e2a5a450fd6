"""Builds for this machine's GPU, and runs the tests, the benchmark and compute-sanitizer there.

It fetches and installs nothing: docs/cuda.md lists what it needs. It exits with 1 if something
failed, and else with 3 if something is left.
"""

from __future__ import annotations

import argparse
import hashlib
import math
import os
import runpy
import shutil
import signal
import sys
import time
from pathlib import Path

if not __package__:
    runpy.run_path(str(Path(__file__).with_name("__main__.py")))

from tools import ROOT
from tools.gpu import library
from tools.gpu.journal import FAILED, PASSED, WAITING, Journal
from tools.gpu.runner import Runner
from tools.gpu.steps import runs_on

BUILD = ROOT / "build/gpu"
STEPS = "build", "contract", "benchmark", "tests", "sanitizer"
_LIBRARY, _JOURNAL, _FIGURES = "library.zip", "journal.sqlite", "gpu.md"
_RESULTS = _JOURNAL, _FIGURES, *(f"{step}.log" for step in STEPS)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("--only", action="append", choices=STEPS, help="default: all")
    add("--architectures", default="native", help="as in 80,90")
    add("--minutes", type=float, default=math.inf, help="end within these, and say what is left")
    add("--output", type=Path, default=BUILD / "output", help="for logs, figures and the library")
    add("--resume", type=Path, metavar="DIR", help="go on from an earlier command's output")
    add("--retry", action="store_true", help="with --resume, run again what failed")
    add("--workers", type=int, default=min(8, (cores + 1) // 2), help="processes that run tests")
    return parser


def _open_output(output: Path, earlier: Path | None) -> Journal:
    output.mkdir(parents=True, exist_ok=True)
    if not earlier or not earlier.samefile(output):
        for name in _LIBRARY, *_RESULTS:
            (output / name).unlink(missing_ok=True)
            if earlier and (earlier / name).is_file():
                shutil.copyfile(earlier / name, output / name)
    journal = Journal(output / _JOURNAL)
    # A run that pytest's options have narrowed must not count for the whole.
    sources = library.digest_of("python", "tests", "benchmarks") + os.getenv("PYTEST_ADDOPTS", "")
    if not journal.go_on_with(hashlib.sha256(sources.encode()).hexdigest()):
        for name in _FIGURES, *(f"{step}.log" for step in STEPS[1:]):
            (output / name).unlink(missing_ok=True)
    return journal


def _environment() -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("OPWHEEL_")}
    path = os.pathsep.join(filter(None, [str(BUILD / "site"), os.environ.get("PYTHONPATH")]))
    return {**inherited, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "OPWHEEL_NO_BUILD": "1"}


def _build(runner: Runner, architectures: str) -> str:
    if library.is_current(runner.output / _LIBRARY, architectures):
        print("build: kept, since the sources are the same", flush=True)
        return PASSED
    for command in library.build_commands(BUILD, architectures):
        if (state := runner.outcome_of("build", command)) != PASSED:
            print(f"build: {'left' if state == WAITING else 'FAILED, see build.log'}")
            return state
    library.pack(BUILD, runner.output / _LIBRARY, architectures)
    print("build: passed", flush=True)
    return PASSED


def main() -> int:
    started, parser = time.time(), _parser()
    given = parser.parse_args()
    if given.resume and not (given.resume / _JOURNAL).is_file():
        parser.error(f"--resume is {given.resume}, which has no {_JOURNAL}")
    if not (given.minutes > 0 and given.workers > 0):
        parser.error(f"--minutes is {given.minutes} and --workers {given.workers}, but need be > 0")
    # So that the workers are ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    output, seconds = given.output.absolute(), given.minutes * 60
    journal = _open_output(output, given.resume)
    if given.retry:
        journal.forget_failures()
    last_start, deadline = (started + seconds - min(x, seconds * x / 200) for x in (30, 5))
    runner = Runner(output, journal, _environment(), given.workers, last_start, deadline)
    verdict = _build(runner, given.architectures)
    if verdict == PASSED:
        pinned = library.install(output / _LIBRARY, BUILD / "site")
        if not pinned:
            print("The library was built for another torch, so its pinned binding is not tested.")
        runs = [run for run in runs_on("cuda", pinned, output) if run.step in (given.only or STEPS)]
        runner.run_all(runs)
        verdict = runner.verdict_on(runs)
    print(f"\nThe logs are in {output}. `--resume` with that folder runs what is left.")
    return {PASSED: 0, FAILED: 1, WAITING: 3}[verdict]


if __name__ == "__main__":
    sys.exit(main())

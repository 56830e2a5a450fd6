"""Builds for this machine's GPU, and runs the tests, compute-sanitizer and the benchmark there.

It fetches and installs nothing. This Python needs a CUDA build of torch 2.10 or later, torchvision
and pytest; PATH needs CMake, nvcc and compute-sanitizer.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "gpu"
SITE = BUILD / "site"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--device", "cuda"]

# A command, and the variables that it adds.
Command = tuple[list[str], dict[str, str]]


def build(architectures: str) -> Iterator[Command]:
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.copytree(ROOT / "python" / "opwheel", SITE / "opwheel")
    folder = str(BUILD / "cmake")
    settings = {
        "OPWHEEL_FLAVOR": "auto",
        "OPWHEEL_CUDA_ARCHITECTURES": architectures,
        "Python_EXECUTABLE": sys.executable,
    }
    yield ["cmake", "-B", folder, *(f"-D{name}={value}" for name, value in settings.items())], {}
    yield ["cmake", "--build", folder, "--parallel", str(os.cpu_count())], {}
    yield ["cmake", "--install", folder, "--prefix", str(SITE)], {}


def tests() -> Iterator[Command]:
    workers = ["-n", str(min(os.cpu_count() or 1, 6))] if find_spec("xdist") else []
    folders = "tests/contract", "tests/csrc/cuda", "tests/csrc/ops", "tests/python/ops"
    yield [*PYTEST, *workers, *folders], {}
    # The kernels are the same, so the pinned binding needs only the tests of its own part.
    for pinned in SITE.glob("opwheel/lib/libopwheel_cu*_torch*"):
        files = "tests/csrc/cuda/test_device.py", "tests/csrc/cuda/test_functions.py"
        yield [*PYTEST, *workers, *files, "-k", "not fake"], {"OPWHEEL_LIBRARY": str(pinned)}


def sanitizer() -> Iterator[Command]:
    files = sorted(map(str, ROOT.glob("tests/csrc/cuda/*_kernels.py")))
    for tool in "memcheck", "racecheck", "synccheck":
        options = f"--tool={tool}", "--error-exitcode=1", "--kernel-name=kns=opwheel"
        # Within torch's large blocks, no overrun would show.
        yield (
            ["compute-sanitizer", *options, *PYTEST, *files],
            {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        )


def benchmark() -> Iterator[Command]:
    yield [sys.executable, "benchmarks/run.py", "--device", "cuda"], {}


def succeeds(command: list[str], variables: dict[str, str]) -> bool:
    print(f"\n==> {shlex.join(command)}", flush=True)
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("OPWHEEL_")
    }
    search_path = os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")]))
    environment = {**inherited, "PYTHONPATH": search_path, "OPWHEEL_NO_BUILD": "1", **variables}
    try:
        return subprocess.call(command, cwd=ROOT, env=environment) == 0
    except OSError as error:
        print(f"{command[0]} cannot be run: {error.strerror}", flush=True)
        return False


def main() -> int:
    checks = {"tests": tests, "sanitizer": sanitizer, "benchmark": benchmark}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=["build", *checks], help="default: all")
    parser.add_argument("--architectures", default="native", help="as in 80,90")
    given = parser.parse_args()

    if not all(succeeds(*command) for command in build(given.architectures)):
        return 1
    # A failure does not stop the rest, since time on a GPU is dear.
    outcomes = {
        name: [succeeds(*command) for command in commands()]
        for name, commands in checks.items()
        if name in (given.only or checks)
    }
    print()
    for name, each in outcomes.items():
        print(f"{name}: {'passed' if all(each) else 'FAILED'}")
    return int(not all(map(all, outcomes.values())))


if __name__ == "__main__":
    sys.exit(main())

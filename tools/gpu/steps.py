"""What is run on the GPU, with what tells most in the least time first."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path

from tools import ROOT

SANITIZER_STATUS = 86


@dataclass(frozen=True)
class Run:
    step: str
    name: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    # Else it is one program, which has the machine to itself.
    is_pytest: bool = True
    # If none of its tests passes, the rest would only waste time.
    is_gate: bool = False
    # In seconds, for one test or for the program.
    patience: float = 180

    @property
    def is_judged_at_exit(self) -> bool:
        return f"--error-exitcode={SANITIZER_STATUS}" in self.command


def pytest_on(device: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", "pytest", f"--device={device}", *arguments]


def runs_on(device: str, pinned: Path | None, output: Path) -> list[Run]:
    def tests(step: str, name: str, *arguments: str, **variables: str) -> Run:
        return Run(step, name, pytest_on(device, *arguments), variables)

    first = pytest_on(device, "tests/csrc/cuda/test_one_sample.py")
    benchmark = [sys.executable, "benchmarks/run.py", f"--device={device}", f"--output={output}"]
    # METIS runs on the CPU, and needs another package.
    own = "tests/csrc/ops", "tests/python/ops", "--ignore=tests/python/ops/test_metis.py"
    runs = [
        Run("contract", "one sample of every op", first, is_gate=True),
        tests("contract", "contract", "tests/contract"),
        Run("benchmark", "benchmark", benchmark, is_pytest=False, patience=420),
        tests("tests", "kernels and ops", "tests/csrc/cuda", *own),
        # These choose their devices themselves.
        Run("tests", "tests of a real GPU", [sys.executable, "-m", "pytest", "tests/gpu"]),
    ]
    if pinned:
        # The kernels are the same, so it needs only the tests of its own part.
        own = "tests/csrc/cuda/test_device.py", "tests/csrc/cuda/test_functions.py", "-knot fake"
        runs.append(tests("tests", "pinned binding", *own, OPWHEEL_LIBRARY=str(pinned)))
    files = sorted(map(str, ROOT.glob("tests/csrc/cuda/*_kernels.py")))
    # A sanitizer is about as slow as the emulator.
    kernels = pytest_on(device, "-mnot beyond_emulation", *files)
    for tool in "memcheck", "racecheck", "synccheck":
        under = ["compute-sanitizer", f"--tool={tool}", "--kernel-name=kns=opwheel"]
        command = [*under, f"--error-exitcode={SANITIZER_STATUS}", *kernels]
        # Within torch's large blocks, no overrun would show.
        uncached = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        runs.append(Run("sanitizer", tool, command, uncached, patience=400))
    return runs

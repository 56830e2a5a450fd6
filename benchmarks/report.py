"""Measures workloads, and gives their figures as the lines of Markdown tables."""

from __future__ import annotations

import platform
import re
import statistics
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Callable

import torch

from memory import Bandwidth, Footprint, footprint_of
from opwheel._torch.loader import load_ops
from timing import Timing, check_results, is_on_gpu, medians_apart, medians_of, time_beside_peers
from workloads.cliffs import Step
from workloads.workload import Workload

# Below this, the peak is that of the allocator's pages and not of the op.
SMALLEST_MEASURED_SCRATCH = 2 << 20
PACKAGES = (
    "torchvision torch_scatter torch_sparse torch_cluster torch_spline_conv pyg_lib scipy vesin "
    "torch_geometric detectron2 transformers torchaudio torchtext "
    "pykdtree faiss fpsample powerboxes"
)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 1 else 2}f}x"


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(first: str, *others: str) -> Iterator[str]:
    yield line(first, *others)
    yield "|---" + "|--:" * len(others) + "|"


def describe_setup() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    loaded = load_ops()
    processor = f"{model[1] if model else platform.machine()}, {loaded.native.cpu()}"
    if is_on_gpu():
        processor = torch.cuda.get_device_name()
    else:
        processor += f", {torch.get_num_threads()} threads"
    installed = filter(find_spec, ["torch", *PACKAGES.split()])
    names = (package.replace("faiss", "faiss-cpu") for package in installed)
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return f"{processor}; {loaded.choice.library.binding} binding; {versions}."


@contextmanager
def setting(name: str) -> Iterator[None]:
    native = load_ops().native
    threads, isa = torch.get_num_threads(), native.cpu()
    if name == "1 thread":
        torch.set_num_threads(1)
    else:
        native.set_cpu(name.lower())
    yield
    torch.set_num_threads(threads)
    native.set_cpu(isa)


class Report:
    def __init__(self) -> None:
        self.mismatches: list[str] = []
        self.shortfalls: list[str] = []
        self.headlines: dict[str, Timing] = {}
        self._ratios: list[float] = []

    @cached_property
    def bandwidth(self) -> Bandwidth:
        return Bandwidth.measure()

    def checked(self, workloads: Iterable[Workload]) -> Iterator[Workload]:
        for workload in workloads:
            try:
                check_results(workload)
            except AssertionError as error:
                self.mismatches.append(str(error))
            else:
                yield workload

    def despite_errors(self, lines: Iterable[str]) -> Iterator[str]:
        """An error ends only these lines, and counts as a wrong result."""
        try:
            yield from lines
        except Exception:
            self.mismatches.append(traceback.format_exc())

    def time(self, workload: Workload, goal: float = 1, condition: str = "") -> Timing:
        timing = time_beside_peers(workload)
        self._ratios.append(timing.ratio)
        if timing.ratio < goal:
            name = ", ".join(filter(None, [workload.name, workload.column, condition]))
            self.shortfalls.append(f"{name}: {timing.ratio:.2f}x, against a goal of {goal:g}x")
        return timing

    def mean(self, goal: float) -> Iterator[str]:
        """Of all that was timed so far."""
        if not self._ratios:
            return
        mean = statistics.geometric_mean(self._ratios)
        if mean < goal:
            self.shortfalls.append(f"The geometric mean: {mean:.2f}x, against a goal of {goal:g}x")
        yield f"The geometric mean of these {len(self._ratios)} ratios is {times(mean)}."

    def _weigh(self, name: str, footprint: Footprint) -> Footprint:
        own = footprint.inputs + footprint.outputs
        if footprint.scratch > max(own, SMALLEST_MEASURED_SCRATCH):
            self.shortfalls.append(
                f"{name}: {footprint.scratch / 1e6:.1f} MB of scratch, "
                f"against {own / 1e6:.1f} MB of inputs and outputs"
            )
        return footprint

    def _over_floor(self, workload: Workload, timing: Timing) -> str:
        footprint = self._weigh(workload.name, footprint_of(workload.ours))
        if not workload.is_memory_bound:
            return ""
        return times(timing.ours / self.bandwidth.floor(footprint))

    def timings(
        self, workloads: Iterable[Workload], memory: bool = False, judged: bool = True
    ) -> Iterator[str]:
        extra = ["Time / memory floor"] if memory else []
        yield from heading("Workload", "opwheel, ms", "Fastest peer, ms", "Ratio", *extra)
        for workload in self.checked(workloads):
            timing = self.time(workload, (workload.goal or 1) if judged else 0)
            extra = [self._over_floor(workload, timing)] if memory else []
            yield line(workload.name, *self._cells(timing), *extra)

    @staticmethod
    def _cells(timing: Timing) -> list[str]:
        peer = f"{timing.peer} {figure(timing.peers_time)}"
        return [figure(timing.ours), peer, times(timing.ratio)]

    def goals(self, workloads: Iterable[Workload]) -> Iterator[str]:
        settings = ["1 thread", *(["AVX2"] if load_ops().native.cpu() == "avx512" else [])]
        columns = "opwheel, ms", "Fastest peer, ms", "Ratio", "Goal", "Time / memory floor"
        yield from heading("Workload", *columns, *(f"Ratio, {each}" for each in settings))
        for workload in self.checked(workloads):
            goal = workload.goal or 1
            timing = self.headlines[workload.name] = self.time(workload, goal)
            cells = [*self._cells(timing), f"{goal:g}x", self._over_floor(workload, timing)]
            for name in settings:
                with setting(name):
                    cells.append(
                        times(self.time(workload, goal if name == "AVX2" else 1, name).ratio)
                    )
            yield line(workload.name, *cells)

    def ratios(self, workloads: Iterable[Workload]) -> Iterator[str]:
        rows: dict[str, dict[str, str]] = {}
        for workload in self.checked(workloads):
            self._weigh(f"{workload.name}, {workload.column}", footprint_of(workload.ours))
            rows.setdefault(workload.name, {})[workload.column] = times(self.time(workload).ratio)
        columns = dict.fromkeys(column for cells in rows.values() for column in cells)
        yield from heading("Op", *columns)
        for name, cells in rows.items():
            yield line(name, *(cells.get(column, "wrong") for column in columns))

    def growth(self, jobs: Callable[[int], Iterable[Workload]]) -> Iterator[str]:
        def measure(scale: int) -> Iterator[tuple[str, float, float | None, Footprint]]:
            torch.manual_seed(0)
            for job in self.checked(jobs(scale)):
                footprint = self._weigh(f"{job.name}, times {scale}", footprint_of(job.ours))
                found = medians_of(job)
                yield job.name, found.pop("opwheel"), min(found.values(), default=None), footprint

        columns = "Time grows", "The peer's grows", "Peak, MB", "Scratch / inputs and outputs"
        yield from heading("Job", *columns)
        for before, (name, ours, theirs, large) in zip(list(measure(1)), measure(10)):
            _, ours_before, theirs_before, small = before
            yield line(
                name,
                times(ours / ours_before),
                times(theirs / theirs_before) if theirs and theirs_before else "",
                f"{figure(small.peak / 1e6)} to {figure(large.peak / 1e6)}",
                f"{large.scratch / (large.inputs + large.outputs):.2f}",
            )

    def cliffs(self, steps: Iterable[Step]) -> Iterator[str]:
        yield from heading("Job", "Before, ms", "After, ms", "Time grows", "Goal")
        for name, before, after, goal in steps:
            with setting("1 thread"):
                first, second = medians_apart({"before": before, "opwheel": after}).values()
            if second > goal * first:
                self.shortfalls.append(f"{name}: {second / first:.1f}x the time, against {goal:g}x")
            yield line(name, figure(first), figure(second), times(second / first), f"{goal:g}x")

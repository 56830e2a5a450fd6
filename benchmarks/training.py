"""PyTorch Geometric's models with and without `accelerate()`, which takes a process for each."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from functools import partial

import opwheel
from memory import footprint_of
from report import Report, figure, heading, line, times
from workloads.geometric import INPUTS, prepared, train
from workloads.workload import Workload, in_a_process

# On the first input. These also have to do with a third of the memory.
GOALS = {"GCN": 6, "GraphSAGE": 5, "GIN": 4, "GAT, 4 heads": 6}
FIRST = next(iter(INPUTS))
M_MMAP_THRESHOLD = -3


def training_steps(report: Report, input: str) -> Iterator[str]:
    yield from heading("Model", "Stock, ms", "Accelerated, ms", "Ratio")
    with in_a_process(opwheel.accelerate) as ours, in_a_process() as stock:
        for model in INPUTS[input].models:
            step, goal = partial(train, input, model), GOALS.get(model, 1) if input == FIRST else 1
            peers = {"stock": partial(stock, step)}
            row = Workload(f"{model}, {input}", partial(ours, step), peers, tolerance=1e-3)
            # Page faults move a step by a fifth, which matters where the two sides are close.
            row.fewest_rounds *= 3 if INPUTS[input].is_close else 1
            for workload in report.checked([row]):
                timing = report.time(workload, goal)
                yield line(
                    model, figure(timing.peers_time), figure(timing.ours), times(timing.ratio)
                )


def _peak_of(model: str) -> int:
    # Each tensor then has pages of its own, and the allocator's holes do not count.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 16)
    train("cora", model)
    prepared(FIRST, model)
    return footprint_of(partial(train, FIRST, model)).peak


def peaks(report: Report) -> Iterator[str]:
    yield from heading("Model", "Stock, MB", "Accelerated, MB", "Share")
    with in_a_process(opwheel.accelerate) as ours, in_a_process() as stock:
        for model in INPUTS[FIRST].models:
            before, after = (side(partial(_peak_of, model)) for side in (stock, ours))
            if model in GOALS and 3 * after > before:
                report.shortfalls.append(f"{model}: {after / before:.2f} of the memory")
            yield line(model, figure(before / 1e6), figure(after / 1e6), f"{after / before:.2f}")

"""PyTorch Geometric's models with and without `accelerate()`, which takes a process for each."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import opwheel
from memory import footprint_of
from report import Report, figure, heading, line, times
from workloads.geometric import INPUTS, train
from workloads.workload import Workload, in_a_process

# On the first input, where these also have to do with a third of the memory.
GOALS = {"GCN": 6, "GraphSAGE": 5, "GIN": 4, "GAT, 4 heads": 6}


def training_steps(report: Report, input: str) -> Iterator[str]:
    times_of = "Stock, ms", "Accelerated, ms", "Ratio"
    yield from heading("Model", *times_of, "Stock, MB", "Accelerated, MB")
    for model in INPUTS[input].models:
        step, goal = partial(train, input, model), GOALS.get(model) if input == "even" else None
        with in_a_process(opwheel.accelerate) as ours, in_a_process() as stock:
            name = f"{model}, {input}"
            row = Workload(name, partial(ours, step), {"stock": partial(stock, step)}, 1e-3)
            for workload in report.checked([row]):
                timing = report.time(workload, goal or 1)
                before, after = (side(partial(footprint_of, step)).peak for side in (stock, ours))
                if goal and 3 * after > before:
                    report.shortfalls.append(f"{name}: {after / before:.2f} of the memory")
                cells = figure(timing.peers_time), figure(timing.ours), times(timing.ratio)
                yield line(model, *cells, figure(before / 1e6), figure(after / 1e6))

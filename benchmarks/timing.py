"""Compares a workload's results, and times its calls."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from workloads.workload import FEWEST_ROUNDS, Call, Workload

SECONDS_PER_WORKLOAD = 0.6
# After this many rounds, a peer that takes twice as long as another is out.
TRIAL_ROUNDS = 2
# Of calls that are timed apart.
TURNS = 3


@dataclass
class Timing:
    """In milliseconds."""

    ours: float
    peer: str
    peers_time: float

    @property
    def ratio(self) -> float:
        return self.peers_time / self.ours


def is_on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def check_results(workload: Workload) -> None:
    ours = workload.essence(workload.ours())
    for name, peer in workload.peers.items():
        torch.testing.assert_close(
            ours,
            workload.essence(peer()),
            rtol=workload.tolerance,
            atol=workload.tolerance,
            msg=lambda problem, name=name: f"{workload.name} differs from {name}: {problem}",  # type: ignore[misc]
        )


@contextmanager
def as_programs_run() -> Iterator[None]:
    """A default device sends each call of torch through Python, which would count in the times."""
    device = torch.get_default_device()
    torch.set_default_device(None)
    try:
        yield
    finally:
        torch.set_default_device(None if device.type == "cpu" else device)


def medians(
    ours: Call, peers: Mapping[str, Call], fewest_rounds: int = FEWEST_ROUNDS
) -> dict[str, float]:
    """In milliseconds. The calls take turns, so that a noisy moment hits them all alike."""
    calls = {"opwheel": ours, **peers}
    times: dict[str, list[float]] = {name: [] for name in calls}
    finish: Call = torch.cuda.synchronize if is_on_gpu() else lambda: None
    finish()
    deadline, rounds = time.perf_counter() + SECONDS_PER_WORKLOAD, 0
    with as_programs_run():
        while rounds < fewest_rounds or time.perf_counter() < deadline:
            for name, each in times.items():
                start = time.perf_counter()
                calls[name]()
                finish()
                each.append(time.perf_counter() - start)
            rounds += 1
            if rounds == TRIAL_ROUNDS and peers:
                best = {name: min(times[name]) for name in peers}
                for name in peers:
                    if best[name] > 2 * min(best.values()):
                        del times[name]
    return {name: statistics.median(each) * 1000 for name, each in times.items()}


def alone(call: Call) -> float:
    """Not call by call: each runtime's idle threads spin for a while, on the other's cores."""
    time.sleep(0.2)
    return medians(call, {}, fewest_rounds=3)["opwheel"]


def medians_apart(calls: Mapping[str, Call]) -> dict[str, float]:
    # Only the environment of such peers has it.
    from threadpoolctl import threadpool_limits

    with threadpool_limits(torch.get_num_threads()):
        times = {name: [alone(call)] for name, call in calls.items()}
        best = min((each[0] for name, each in times.items() if name != "opwheel"), default=0)
        close = [name for name, each in times.items() if name == "opwheel" or each[0] < 2 * best]
        for name in close * (TURNS - 1):
            times[name].append(alone(calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def medians_of(workload: Workload) -> dict[str, float]:
    if workload.peers_have_threads:
        return medians_apart({"opwheel": workload.ours, **workload.peers})
    return medians(workload.ours, workload.peers, workload.fewest_rounds)


def time_beside_peers(workload: Workload) -> Timing:
    times = medians_of(workload)
    ours = times.pop("opwheel")
    fastest = min(times, key=times.__getitem__)
    return Timing(ours, fastest, times[fastest])

"""Times each op beside its peers, in one run, and prints a Markdown table."""

from __future__ import annotations

import argparse
import platform
import re
import statistics
import sys
import time
import warnings
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import torch

from opwheel._loader import load_ops
from workloads import FAMILIES, USUAL_FAMILIES, workloads_of
from workloads.workload import Call, Workload

FEWEST_ROUNDS = 7
SECONDS_PER_WORKLOAD = 1.5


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


def is_on_gpu() -> bool:
    return torch.get_default_device().type == "cuda"


def median_milliseconds(calls: dict[str, Call]) -> dict[str, float]:
    """The calls take turns, so that a noisy moment hits them all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    finish: Call = torch.cuda.synchronize if is_on_gpu() else lambda: None
    finish()
    deadline, rounds = time.perf_counter() + SECONDS_PER_WORKLOAD, 0
    while rounds < FEWEST_ROUNDS or time.perf_counter() < deadline:
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            finish()
            times[name].append(time.perf_counter() - start)
        rounds += 1
    return {name: statistics.median(each) * 1000 for name, each in times.items()}


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def table_row(workload: Workload) -> str:
    times = median_milliseconds({"opwheel": workload.ours, **workload.peers})
    ours = times.pop("opwheel")
    peers = ", ".join(
        f"{name} {figure(times[name])}" for name in sorted(times, key=times.__getitem__)
    )
    return f"| {workload.name} | {figure(ours)} | {peers} | {min(times.values()) / ours:.1f}x |"


def describe_setup() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    graph_packages = (
        "torch_scatter",
        "torch_sparse",
        "torch_cluster",
        "torch_spline_conv",
        "pyg_lib",
    )
    packages = "torch", "torchvision", *graph_packages, "scipy"
    loaded = load_ops()
    processor = f"{model[1] if model else platform.machine()}, {loaded.native.cpu()}"
    if is_on_gpu():
        processor = f"{torch.cuda.get_device_name()}, {processor}"
    return (
        f"{processor}, {torch.get_num_threads()} threads, {loaded.choice.library.binding} binding; "
        + ", ".join(
            f"{package} {metadata.version(package)}" for package in packages if find_spec(package)
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--family", action="append", choices=FAMILIES, help="default: the device's usual ones"
    )
    parser.add_argument("--device", choices=USUAL_FAMILIES, default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.set_num_threads(arguments.threads)
    if arguments.device != "cpu":
        torch.set_default_device(arguments.device)

    print(describe_setup(), end="\n\n")
    print("| Workload | opwheel, ms | Peers, ms | Fastest peer / opwheel |\n|---|--:|---|--:|")
    mismatches = []
    for family in arguments.family or USUAL_FAMILIES[arguments.device]:
        torch.manual_seed(0)
        for workload in workloads_of(family):
            try:
                check_results(workload)
            except AssertionError as error:
                mismatches.append(str(error))
            else:
                print(table_row(workload), flush=True)
    sys.exit("\n\n".join(mismatches) or 0)


if __name__ == "__main__":
    main()

"""Times each op beside its peers, in one run, and prints the figures as Markdown."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

import chart
from report import Report, describe_setup
from timing import is_on_gpu
from training import peaks, training_steps
from workloads import CPU_OPS, CUDA_OPS, FAMILIES, NEWER_DETECTION, workloads_of
from workloads.cliffs import steps
from workloads.geometric import INPUTS

# A title, and the lines below it.
Section = tuple[str, Iterable[str]]


def on_cpu(report: Report) -> Iterator[Section]:
    # It needs the upstream packages, which the other pages do without.
    from workloads.growth import jobs

    speeds = report.bandwidth
    yield (
        "Memory",
        [
            f"Reading runs at {speeds.reading / 1e9:.1f} GB/s, and filling fresh memory at "
            f"{speeds.writing_fresh / 1e9:.1f} GB/s."
        ],
    )
    yield "Headline workloads", report.goals(row for row in workloads_of(*CPU_OPS) if row.goal)
    yield "Whole models", report.timings(workloads_of("models"))
    others = (row for row in workloads_of(*CPU_OPS) if not row.goal)
    yield "Other ops and inputs", report.timings(others, memory=True)
    yield "Graphs by their degrees and count of features", report.ratios(workloads_of("widths"))
    yield "bfloat16", report.timings(workloads_of("bfloat16"), memory=True)
    yield "Tiny calls", report.timings(workloads_of("tiny_detection", "tiny_graphs"))
    yield "At ten times the size", report.growth(jobs)
    yield "Hard inputs, on one thread", report.cliffs(steps())


def on_newest_torch(report: Report) -> Iterator[Section]:
    yield "Rotated boxes", report.timings(workloads_of("rotated"))
    yield "Tiny calls", report.timings(workloads_of("tiny_detection"))


def on_detection(report: Report) -> Iterator[Section]:
    yield "Ops", report.goals(row for row in workloads_of(*NEWER_DETECTION) if row.goal)
    others = (row for row in workloads_of(*NEWER_DETECTION) if not row.goal)
    yield "Other inputs", report.timings(others, memory=True)
    yield "Whole models", report.timings(workloads_of("transformer_detectors"))


def on_audio(report: Report) -> Iterator[Section]:
    yield "Ops", report.goals(row for row in workloads_of("audio") if row.goal)
    others = (row for row in workloads_of("audio") if not row.goal)
    yield "Other inputs", report.timings(others, memory=True)


def on_text(report: Report) -> Iterator[Section]:
    yield "Tokenizers", report.timings(workloads_of("tokenizers"))


def on_onnxruntime(report: Report) -> Iterator[Section]:
    from deployed import both_forms

    yield "Layers", both_forms(report)


def on_geometric(report: Report) -> Iterator[Section]:
    for name in INPUTS:
        yield INPUTS[name].title, training_steps(report, name)
    yield "Peak memory on the first graph", peaks(report)


def on_gpu(report: Report) -> Iterator[Section]:
    # Else a peer's convolution keeps three digits.
    torch.backends.cudnn.allow_tf32 = False
    for family in CUDA_OPS:
        # The goals of single rows are the CPU's.
        rows = (replace(row, goal=None) for row in workloads_of(family))
        yield family, report.despite_errors(report.timings(rows))
    yield "All of them", report.mean(goal=2)
    yield "The cost of waiting for checks", report.timings(workloads_of("checks"), judged=False)


def chosen(report: Report, families: list[str]) -> Iterator[Section]:
    for family in families:
        rows, weighs = workloads_of(family), family in CPU_OPS and not is_on_gpu()
        yield family, report.ratios(rows) if family == "widths" else report.timings(rows, weighs)


PAGES = {
    "cpu": ("Figures on the CPU", on_cpu),
    "newest": ("Figures on the newest torch", on_newest_torch),
    "detection": ("Figures for deformable attention, rotated rois and masks", on_detection),
    "audio": ("Figures for audio", on_audio),
    "text": ("Figures for text", on_text),
    "onnx": ("Figures for ONNX Runtime", on_onnxruntime),
    "geometric": ("Figures for PyTorch Geometric", on_geometric),
    "gpu": ("Figures on a GPU", on_gpu),
}


def page(title: str, sections: Iterable[Section], report: Report) -> Iterator[str]:
    yield f"# {title}\n"
    yield "`benchmarks/run.py` wrote this page, by [this method](../performance.md#method)."
    yield f"\n{describe_setup()}"
    for name, lines in sections:
        yield f"\n## {name}\n"
        yield from lines
    yield "\n## Short of the goal\n"
    yield "\n".join(f"- {each}" for each in report.shortfalls) or "Nothing."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--page", choices=PAGES, help="default: the device's")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="in place of a page")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--output", type=Path, help="a folder for a whole page, and its chart")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    torch.set_num_threads(given.threads)
    if given.device != "cpu":
        torch.set_default_device(given.device)

    report, name, text = Report(), given.page or given.device.replace("cuda", "gpu"), ""
    title, sections = PAGES[name]
    for lines in page(
        title, chosen(report, given.family) if given.family else sections(report), report
    ):
        print(lines, flush=True)
        text += f"{lines}\n"
    if report.mismatches:
        sys.exit("\n\n".join(report.mismatches))
    if given.output and not given.family:
        given.output.mkdir(parents=True, exist_ok=True)
        (given.output / f"{name}.md").write_text(text)
        if report.headlines:
            (given.output / f"{name}.svg").write_text(chart.draw(report.headlines))


if __name__ == "__main__":
    main()

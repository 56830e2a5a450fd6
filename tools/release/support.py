"""The tables of docs/platforms.md."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from opwheel._base.errors import OpwheelError
from opwheel._base.flavors import cuda_flavors
from opwheel._base.libtorch import parse_minor

from .matrix import Job, job_for, jobs_of

_LEVELS = {
    "tested": "Built and run on that platform, and its tests passed.",
    "tested under emulation": "Its tests passed with the system, the CPU or the GPU emulated.",
    "only linked": "Compiled and linked for that platform, on Linux, and never loaded.",
    "only configured": "The release would build or test it, but that has never run.",
}
_BINDINGS = ("pinned", "stable")


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(head)
    lines = [f"| {' | '.join(row)} |\n" for row in (titles, *rows)]
    return "".join([lines[0], "|---" * len(titles) + "|\n", *lines[1:]])


def _spans(matrix: dict[str, Any], minors: list[str]) -> str:
    """As in "1.11, 1.12, 2.0 to 2.7"."""
    every = sorted({*matrix["pins"], *matrix["later_torches"]}, key=parse_minor)
    runs = [list(run) for chosen, run in groupby(every, minors.__contains__) if chosen]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)


def _named(text: str, minors: list[str]) -> list[str]:
    """Those of the minors that a text such as `_spans` writes covers."""
    spans = [[parse_minor(end) for end in span.split(" to ")] for span in text.split(", ") if span]
    return [each for each in minors if any(x[0] <= parse_minor(each) <= x[-1] for x in spans)]


def _rows_of(matrix: dict[str, Any], job: Job) -> Iterator[list[str]]:
    """One for each claim that covers something. What none covers is only configured."""
    left = {
        "pinned": [pin for pin in job.pins if pin in matrix["pins"]],
        "stable": [matrix["stable_since"], *matrix["later_torches"]] if job.stable else [],
    }
    own = [claim for claim in matrix["support"] if claim["platform"] == job.platform]
    rest: dict[str, Any] = {each: ", ".join(left[each]) for each in _BINDINGS}
    rest["done"] = {"only configured": ""}
    for claim in [*(claim for claim in own if job.flavor in claim["flavors"]), rest]:
        covered = {each: _named(claim.get(each, ""), left[each]) for each in _BINDINGS}
        left = {each: [x for x in left[each] if x not in covered[each]] for each in _BINDINGS}
        if any(covered.values()):
            done = (f"**{key}**" + (note and f": {note}") for key, note in claim["done"].items())
            spans = (_spans(matrix, covered[each]) for each in _BINDINGS)
            yield [job.platform, f"`{job.flavor}`", *spans, "; ".join(done)]


def _check(matrix: dict[str, Any], claim: dict[str, Any]) -> None:
    for flavor in claim["flavors"]:
        job_for(matrix, claim["platform"], flavor)
    if keys := claim.keys() - {"platform", "flavors", "done", *_BINDINGS}:
        raise OpwheelError(f"A row of support has the unknown key {min(keys)!r}")
    if levels := claim["done"].keys() - _LEVELS.keys():
        raise OpwheelError(f"{min(levels)!r} is none of: {', '.join(_LEVELS)}")


def support_table(matrix: dict[str, Any]) -> str:
    for claim in matrix["support"]:
        _check(matrix, claim)
    head = ["Platform", "Flavor", "Pinned, on torch", "Stable, on torch", "What was done"]
    table = _table(head, (row for job in jobs_of(matrix) for row in _rows_of(matrix, job)))
    return table + "\n" + "".join(f"- **{level}:** {text}\n" for level, text in _LEVELS.items())


def flavors_table(matrix: dict[str, Any]) -> str:
    head = ["Flavor", "torch built for", "Pinned, for torch", "Stable, for torch"]
    head += ["Machine code for `sm_`, and PTX for the last"]
    rows = (
        [
            f"`{name}`",
            f"CUDA {row['cuda_major']}",
            _spans(matrix, row["pins"]),
            f"{matrix['stable_since']} and later" if row["stable"] else "",
            ", ".join(map(str, row["architectures"])),
        ]
        for name, row in cuda_flavors(matrix).items()
    )
    return _table(head, rows)

"""What the benchmark runs: each op with its peers, on the same seeded input."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from .workload import Workload

# A module is imported only when it is run, since no environment has the peers of all.
_MODULES = {
    "vision": ["nms", "box_iou", "roi", "deform_conv2d", "rotated"],
    "sparse": ["sparse", "spspmm", "generalized"],
    "scatter": ["scatter", "segment", "softmax"],
    "points": ["searches", "clusters", "splines"],
}
FAMILIES = {family: module for module, families in _MODULES.items() for family in families}


def workloads_of(family: str) -> Iterator[Workload]:
    return getattr(importlib.import_module(f".{FAMILIES[family]}", __name__), family)()

"""What the benchmark runs: each op with its peers, on the same seeded input."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

import torch

from .workload import Workload

# A module is imported only when it is run, since no environment has the peers of all.
_MODULES = {
    "vision": ["nms", "box_iou", "roi", "deform_conv2d", "rotated"],
    "sparse": ["spmm", "structure", "spspmm", "generalized"],
    "scatter": ["scatter", "segment", "softmax"],
    "points": ["searches", "clusters", "splines"],
    "periodic": ["periodic"],
    "dense": ["index_sort", "matmul", "sampled"],
    "sampling": ["neighbors", "subgraphs"],
    "loaders": ["loaders"],
    "detection": ["attention_and_masks", "rotated_rois", "transformer_detectors"],
    "audio": ["audio"],
    "text": ["tokenizers"],
    "kinds": ["widths", "bfloat16"],
    "tiny": ["tiny_detection", "tiny_graphs"],
    "models": ["models"],
    "beside_torch": ["reductions", "products", "attention", "points", "checks"],
}
FAMILIES = {family: module for module, families in _MODULES.items() for family in families}
# The vision families have torchvision alone for a peer, as a GPU machine is likely to.
_DETECTION = [family for family in _MODULES["vision"] if family != "rotated"]
CPU_OPS = [*_DETECTION, *_MODULES["sparse"], *_MODULES["scatter"], *_MODULES["points"]]
CPU_OPS += [*_MODULES["periodic"], *_MODULES["dense"], *_MODULES["sampling"], "loaders"]
NEWER_DETECTION = _MODULES["detection"][:2]
CUDA_OPS = [*_DETECTION, "reductions", "products", "attention", "points", "audio"]


def workloads_of(*families: str) -> Iterator[Workload]:
    for family in families:
        torch.manual_seed(0)
        yield from getattr(importlib.import_module(f".{FAMILIES[family]}", __name__), family)()

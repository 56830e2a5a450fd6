"""An epoch of PyTorch Geometric's NeighborLoader, on the upstream packages and on our stand-ins."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch

import opwheel
from opwheel._base.drop_ins import RELEASES

from .workload import Workload, in_a_process

NODES, EDGES, FEATURES, SEEDS = 10**6, 2 * 10**7, 64, 8 * 1024


def _use_stand_ins() -> None:
    # None makes an import fail, as if the package were not there.
    sys.modules.update(dict.fromkeys(RELEASES))  # type: ignore[arg-type]
    opwheel.compat.install()


@cache
def _loader() -> Any:
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    torch.manual_seed(0)
    graph = Data(torch.randn(NODES, FEATURES), torch.randint(NODES, (2, EDGES)))
    return NeighborLoader(graph, [15, 10, 5], torch.arange(SEEDS), batch_size=1024, shuffle=True)


def _epoch() -> list[float]:
    sizes = [(len(batch.x), batch.num_edges) for batch in _loader()]
    return [math.log(sum(each)) for each in zip(*sizes)]


def loaders() -> Iterator[Workload]:
    with in_a_process(_use_stand_ins) as ours, in_a_process() as theirs:
        name = f"NeighborLoader [15, 10, 5], an epoch of 8 batches, {FEATURES} features"
        peers = {"pyg_lib": partial(theirs, _epoch)}
        yield Workload(name, partial(ours, _epoch), peers, tolerance=1e-3, goal=1.5)

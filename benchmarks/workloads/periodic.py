"""Neighbour lists of periodic structures."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy
import torch
import vesin
from torch import Tensor

from opwheel import ops

from .workload import Workload

DENSITY, CUTOFF = 0.1, 5.0  # in ångströms


def sorted_rows(result: Any) -> Tensor:
    """vesin gives a list for each structure, in an order of its own."""
    if isinstance(result, tuple):
        return torch.cat([result[0].T, result[1]], 1)
    rows = numpy.vstack(
        [numpy.hstack([pairs.astype("int64") + first, shifts]) for first, pairs, shifts in result]
    )
    return torch.from_numpy(rows[numpy.lexsort(rows.T[::-1])])


def crystals(name: str, count: int, atoms: int, goal: float | None = None) -> Workload:
    """vesin gets float64 arrays, which it need not convert, and its lists are left apart."""
    cells = torch.eye(3) + torch.rand(count, 3, 3).tril(-1) * 0.4 - torch.ones(3, 3).tril(-1) * 0.2
    cells *= (atoms / DENSITY) ** (1 / 3)
    pos = torch.rand(count, atoms, 3) @ cells
    batch = torch.arange(count).repeat_interleave(atoms) if count > 1 else None
    arrays = list(zip(range(0, count * atoms, atoms), pos.double().numpy(), cells.double().numpy()))

    def with_vesin() -> list[Any]:
        search = vesin.NeighborList(
            cutoff=CUTOFF, full_list=True, n_threads=torch.get_num_threads()
        )
        return [(first, *search.compute(x, cell, True, "PS")) for first, x, cell in arrays]

    return Workload(
        f"radius_graph_periodic {CUTOFF:g} Å, {name}",
        partial(ops.radius_graph_periodic, pos.flatten(0, 1), CUTOFF, cells, None, batch),
        {"vesin": with_vesin},
        essence=sorted_rows,
        goal=goal,
        peers_have_threads=True,
    )


def periodic() -> Iterator[Workload]:
    yield crystals("20,000 atoms", 1, 20_000, goal=3)
    yield crystals("256 crystals of 20 atoms", 256, 20)

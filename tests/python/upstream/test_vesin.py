"""radius_graph_periodic against vesin, which must be installed."""

import numpy
import pytest
import torch
import vesin

from contract.periodic_cases import EVERY_PBC
from opwheel import ops


@pytest.mark.parametrize("pbc", EVERY_PBC, ids=str)
@pytest.mark.parametrize("count, side", [(2, 2.5), (20, 6), (300, 14), (3000, 31)])
def test_periodic_pairs_match(count, side, pbc):
    for dtype in torch.float32, torch.float64:
        cell = (torch.eye(3, dtype=dtype) + torch.rand(3, 3) * 0.6 - 0.3) * side
        # Along the periodic axes, most atoms are outside the cell.
        pos = (
            torch.rand(count, 3, dtype=dtype) + torch.randint(-2, 3, (count, 3)) * torch.tensor(pbc)
        ) @ cell
        edges, shifts = ops.radius_graph_periodic(pos, 5.0, cell, pbc)
        search = vesin.NeighborList(cutoff=5.0, full_list=True)
        found = search.compute(pos.double().numpy(), cell.double().numpy(), pbc, "PS")
        rows = numpy.hstack([each.astype("int64") for each in found])
        assert len(rows)
        assert torch.cat([edges.T, shifts], 1).tolist() == sorted(rows.tolist())

"""radius_graph_periodic gives exactly what it gives on the CPU."""

import pytest
import torch

from contract.periodic_cases import SKEWED, TRICLINIC, flags
from contract.point_cases import batch_of
from opwheel import ops
from support.as_on_cpu import assert_as_on_cpu


def same(*arguments):
    assert len(assert_as_on_cpu(ops.radius_graph_periodic, *arguments, exact=True)[1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_periodic_pairs_that_rounding_decides(dtype):
    pos = (torch.randint(-40, 40, (700, 3), dtype=torch.float64) * 0.1).to(dtype)
    same(pos, 0.5, torch.eye(3, dtype=dtype) * 2.3)


def test_periodic_structures_with_and_without_bins():
    sizes = [1, 33, 0, 600, 2, *[3] * 50]
    cells = torch.tensor([TRICLINIC, SKEWED] * 28)[: len(sizes)]
    cells[3] *= 4
    same(torch.randn(sum(sizes), 3) * 3, 2.2, cells, torch.rand(55, 3) < 0.8, batch_of(sizes))


def test_periodic_images_by_the_thousand():
    same(torch.randn(2, 3), 13.0, torch.tensor(SKEWED))


def test_periodic_bins_past_their_own_period():
    pos = torch.randn(600, 3).double() + torch.randint(-2, 3, (600, 1)) * 1e12
    same(pos, 1.0, torch.zeros(3, 3), flags(0, 0, 0))

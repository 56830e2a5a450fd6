"""The contract's long sums are too slow on the emulator. In float32, these are off by 1e-4."""

import pytest
import torch
from torch import tensor

from opwheel import ops

COUNT = 100_000


def assert_is_the_sum(actual, count=COUNT):
    exact = torch.full_like(actual, count * tensor(0.1).item(), dtype=torch.float64)
    torch.testing.assert_close(actual.double(), exact, rtol=1e-5, atol=0)


@pytest.mark.parametrize("width", [1, 5])
def test_groups(isa, width):
    tenths, taking_turns = torch.full((2 * COUNT, width), 0.1), torch.arange(2 * COUNT) % 2
    assert_is_the_sum(ops.scatter_sum(tenths, taking_turns, 0))
    assert_is_the_sum(ops.segment_sum_csr(tenths, tensor([0, COUNT])))


def test_a_row_and_a_column_of_a_sparse_matrix(isa):
    dense = torch.ones(1, 2, requires_grad=True)
    col, value = torch.zeros(COUNT, dtype=torch.int64), torch.full((COUNT,), 0.1)
    product = ops.spmm(tensor([0, COUNT]), col, value, dense)
    assert_is_the_sum(product)
    assert_is_the_sum(*torch.autograd.grad(product.sum(), dense))


def test_a_pixel_under_many_rois(isa):
    pixel, count = torch.ones(1, 1, 1, 1, requires_grad=True), COUNT // 10
    pooled = ops.roi_align(pixel, tensor([[0.0, 0, 0, 1, 1]]).repeat(count, 1), 1, 1.0, 1)
    assert_is_the_sum(*torch.autograd.grad(pooled, pixel, torch.full_like(pooled, 0.1)), count)

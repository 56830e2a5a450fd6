"""Sorting, products and sampled arithmetic, at sizes that reach each branch."""

import pytest
import torch

from contract.case import INTEGERS, ints, values
from support.as_on_cpu import assert_as_on_cpu

ops = torch.ops.opwheel


@pytest.mark.parametrize("dtype", INTEGERS)
def test_index_sort_without_waiting(dtype, monkeypatch):
    monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "async")
    assert_as_on_cpu(ops.index_sort, torch.randint(-(2**63), 2**63 - 1, (700,)).to(dtype))


@pytest.mark.parametrize("rows", [512, 513, 1024, 2500, 40_000])
def test_a_deep_product_in_blocks(rows):
    left, right = (values(torch.int64, rows + 5, width).float() for width in (3, 7))
    assert_as_on_cpu(ops._segment_outer, left, ints(1, 1, 4, rows + 4), right, exact=True)


def test_a_broad_product_takes_its_blocks_in_rounds():
    left, right = (values(torch.int64, 2100, width).float() for width in (300, 310))
    assert_as_on_cpu(ops._segment_outer, left, ints(0, 2100), right, exact=True)


def test_ptr_may_stay_on_the_cpu(pytestconfig):
    device, ptr = pytestconfig.option.device, ints(0, 2, 5)
    input, other = values(torch.int64, 5, 3).float(), values(torch.int64, 2, 3, 4).float()
    out = ops.segment_matmul(input.to(device), ptr, other.to(device))
    assert out.device.type == device
    assert torch.equal(out.cpu(), torch.cat([input[:2] @ other[0], input[2:] @ other[1]]))
    with pytest.raises(RuntimeError, match="ptr holds 6 at position 2"):
        ops.segment_matmul(input.to(device), ints(0, 2, 6), other.to(device))
    with pytest.raises(RuntimeError, match=r"ptr is on cuda:0, but input is on cpu"):
        ops.segment_matmul(input, ptr.to(device), other)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int64])
@pytest.mark.parametrize("width", [3, 8])
def test_sampled_op_past_one_grid(dtype, width):
    left, right = values(dtype, 2, 50, width)
    indices = torch.randint(50, (2, 3000))
    assert_as_on_cpu(ops.sampled_op, left, right, *indices, "mul", exact=True)

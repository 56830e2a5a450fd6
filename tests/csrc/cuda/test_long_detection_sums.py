"""Sums that are long enough to go wrong in float32, and short enough for the emulator."""

import pytest
import torch

from contract import deform_cases, roi_cases
from contract.all_cases import CASES
from contract.case import map_tensors, widened
from contract.test_exactness import with_gradients
from support import devices

BY_NAME = {case.op: case for case in CASES}


def assert_keeps_up_with_float64(op, sample):
    with devices.on_cpu():
        expected = with_gradients(BY_NAME[op], map_tensors(widened, sample))
    for ours, exact in zip(with_gradients(BY_NAME[op], sample), expected):
        torch.testing.assert_close(widened(ours), widened(exact), rtol=1e-5, atol=0)


@pytest.mark.parametrize("op", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
def test_poolings(op, isa):
    for sample in (
        roi_cases.of_tenths(op, (1, 1, 2, 4001), [[0, 0, 0, 4000, 1]]),
        roi_cases.of_tenths(op, (1, 1, 3, 3), [[0, 0, 0, 2, 2]] * 4000),
        roi_cases.of_tenths(op, (1, 1, 1, 1), [[0, 0, 0, 1, 1]], sampling_ratio=4001),
    ):
        assert_keeps_up_with_float64(op, sample)


@pytest.mark.parametrize("shape", [(1, 1, 70, 70), (1, 100_000, 1, 1)])
def test_deform_conv2d(shape, isa):
    assert_keeps_up_with_float64("deform_conv2d", deform_cases.of_tenths(shape, 1, (1, 1)))

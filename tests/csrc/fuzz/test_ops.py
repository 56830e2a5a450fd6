"""Each op on changed samples. It needs the cap on allocations that `make test-sanitized` sets."""

from collections import Counter

import pytest

from contract.all_cases import CASES
from support.processes import run_python

from .rounds import play


@pytest.mark.filterwarnings("ignore:Casting complex", "ignore:.*nested tensors")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_the_right_value_or_a_clear_error(case, seeds):
    outcomes = Counter(play(case, seed) for seed in seeds)
    assert outcomes["refused"] and outcomes["verified"], outcomes


def test_the_sanitizer_would_see_a_kernel_read_past_the_end():
    code = """
import ctypes, torch
from opwheel import ops
real = torch.ones(64)
claimed = (ctypes.c_float * 65).from_address(real.data_ptr())
ops.segment_sum_csr(torch.frombuffer(claimed, dtype=torch.float32), torch.tensor([0, 65]))
"""
    report = run_python(code).stderr
    assert "AddressSanitizer: heap-buffer-overflow" in report and "opwheel::kernels" in report

"""Bad input while checks are deferred. On a GPU, each case would cost a process."""

import pytest
import torch

from contract.all_cases import CUDA_CASES
from support import devices
from support.calls import first_dtype


@pytest.fixture(autouse=True)
def deferred(monkeypatch):
    monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "async")
    devices.emulator().emulator_expect_assertions(1)
    yield
    devices.emulator().emulator_forget_assertion()
    devices.emulator().emulator_expect_assertions(0)


@pytest.mark.parametrize("case", CUDA_CASES, ids=lambda case: case.op)
def test_bad_input_raises_or_asserts_and_is_never_used(case):
    """After the assertion no kernel runs, and the host goes on with what it has not checked."""
    good = next(iter(case.samples(first_dtype(case))))
    for changes, _ in list(case.bad()):
        with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: |device-side assert"):
            getattr(torch.ops.opwheel, case.op)(**{**good, **changes})
            torch.empty(1, device="emulated").cpu()
        devices.emulator().emulator_forget_assertion()


def test_a_biased_walk_on_a_graph_without_nodes():
    zero = torch.zeros(1, dtype=torch.int64)
    with pytest.raises(RuntimeError, match="device-side assert"):
        torch.ops.opwheel.random_walk(zero, zero[:0], zero, 2, 0.5, 1, zero[0])

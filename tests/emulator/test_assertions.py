"""Bad input while checks are deferred. On a GPU, each case would cost a process."""

import pytest
import torch

from contract.all_cases import CASES
from support import devices
from support.calls import first_dtype

# Keeps the assertions' text out of the log.
pytestmark = pytest.mark.usefixtures("capfd")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_bad_input_raises_or_asserts_and_is_never_used(case, monkeypatch):
    """After the assertion no kernel runs, and the host goes on with what it has not checked."""
    good = next(iter(case.samples(first_dtype(case))))
    bad = [{**good, **changes} for changes, _ in case.bad()]
    monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "async")
    for sample in bad:
        try:
            with pytest.raises(RuntimeError, match=f"opwheel::{case.op}: |device-side assert"):
                getattr(torch.ops.opwheel, case.op)(**sample)
                torch.empty(1, device="emulated").cpu()
        finally:
            devices.emulator().emulator_forget_assertion()


def test_a_biased_walk_on_a_graph_without_nodes(monkeypatch):
    monkeypatch.setenv("OPWHEEL_CUDA_CHECKS", "async")
    zero = torch.zeros(1, dtype=torch.int64)
    try:
        with pytest.raises(RuntimeError, match="device-side assert"):
            torch.ops.opwheel.random_walk(zero, zero[:0], zero, 2, 0.5, 1, zero[0])
    finally:
        devices.emulator().emulator_forget_assertion()

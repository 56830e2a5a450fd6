"""What the emulator cannot show. tools/check_on_gpu.py runs these, with no --device."""

import pytest
import torch

import opwheel

opwheel.compat.install()


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

"""Decorators for tests under pytest. Those that download data sets are left out."""

import functools
from importlib.util import find_spec
from typing import Any, Callable

import torch

Test = Callable[..., Any]


def withSeed(func: Test) -> Test:
    """Seeds torch before each call, with the number that upstream's tests count on."""

    @functools.wraps(func)
    def seeded(*given: Any, **named: Any) -> None:
        torch.manual_seed(12345)
        func(*given, **named)

    return seeded


def withCUDA(func: Test) -> Test:
    """Runs the test for each `device`: the CPU, and the first GPU if there is one."""
    import pytest

    names = ["cpu", "cuda:0"] if torch.cuda.is_available() else ["cpu"]
    return pytest.mark.parametrize("device", list(map(torch.device, names)), ids=names)(func)


def _only_if(is_met: bool, need: str, func: Test) -> Test:
    import pytest

    return pytest.mark.skipif(not is_met, reason=f"needs {need}")(func)


def onlyCUDA(func: Test) -> Test:
    return _only_if(torch.cuda.is_available(), "CUDA", func)


def onlyTriton(func: Test) -> Test:
    return _only_if(find_spec("triton") is not None, "Triton", func)

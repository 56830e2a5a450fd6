import os
import sys

import pytest
import torch

import opwheel
from opwheel._loader import load_ops
from support.processes import UPSTREAM_PACKAGES

# The upstream names must be ours in this process, whatever is installed.
sys.modules.update(dict.fromkeys(UPSTREAM_PACKAGES))
opwheel.load()
NATIVE = load_ops().native


def pytest_addoption(parser):
    parser.addoption("--cuda-home", help="a CUDA toolkit of this torch's CUDA major")
    parser.addoption("--host", help="the C++ host, built for this torch")
    parser.addoption("--misfit-library", help="a library that is pinned to another torch")
    parser.addoption("--misfit-wheel", help="a wheel that has no library for this torch")
    parser.addoption("--models", help="a folder of recorded models, to run in DJL or convert")
    parser.addoption("--oracle", help="a Python that has the upstream packages")
    parser.addoption("--upstream-packages", action="append", help="a list to import in every order")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"torch {torch.__version__}, {opwheel.library_path().name}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def usable_instruction_sets():
    sets = ["baseline", "avx2", "avx512"]
    return sets[: sets.index(NATIVE.cpu()) + 1]


@pytest.fixture(params=usable_instruction_sets())
def isa(request):
    before = NATIVE.cpu()
    NATIVE.set_cpu(request.param)
    yield request.param
    NATIVE.set_cpu(before)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)

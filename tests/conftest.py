import os
import sys

import pytest
import torch

import opwheel
from opwheel._torch.batching import supports_transforms
from opwheel._torch.fakes import supports_compilers
from opwheel._torch.loader import load_ops
from opwheel._torch.python_ops import supports_python_ops
from support import devices, sampling
from support.instruction_sets import usable_instruction_sets
from support.narrowing import pytest_sessionfinish  # noqa: F401
from support.no_skips import pytest_runtest_makereport  # noqa: F401
from support.processes import ALL_UPSTREAM

# The upstream names must be ours in this process, whatever is installed.
sys.modules.update(dict.fromkeys(ALL_UPSTREAM))
# As the make targets do.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
opwheel.load()
NATIVE = load_ops().native
# By marker.
NEEDS = dict(
    compilers=supports_compilers(),
    transforms=supports_transforms(),
    stable_binding=not torch.ops.opwheel._is_pinned(),
    python_ops=supports_python_ops(),
    pymetis=sys.version_info >= (3, 10) and sys.platform != "win32",
)


def pytest_addoption(parser):
    parser.addoption("--cuda-home", help="a CUDA toolkit of this torch's CUDA major")
    parser.addoption("--device", help="cuda or emulated: runs the ops there, and not on the CPU")
    parser.addoption("--every", type=int, default=1, help="N: runs every Nth test of each file")
    parser.addoption("--host", help="the C++ host, built for this torch")
    parser.addoption("--misfit-library", help="a library that is pinned to another torch")
    parser.addoption("--misfit-wheel", help="a wheel that has no library for this torch")
    parser.addoption("--models", action="append", help="recorded models, to run in DJL or convert")
    parser.addoption("--offset", type=int, help="where --every starts; by default, from the commit")
    parser.addoption("--onnxruntime-header", help="the real onnxruntime_c_api.h")
    parser.addoption("--oracle", help="a Python that has the upstream packages")
    parser.addoption("--seeds", default="0:100", help="FIRST:END, for the fuzzer")
    parser.addoption("--torchsharp", help="a TorchSharp-cpu package, in the stand-in's place")
    parser.addoption("--upstream-packages", action="append", help="a list to import in every order")


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(*systems): left out unless sys.platform is one")
    if config.option.every > 1 and config.option.offset is None:
        config.option.offset = sampling.offset_of_commit()
    if config.option.device == "emulated":
        devices.emulator()
    if config.option.device:
        devices.reroute(config.option.device)


def is_left_out(item):
    if any(item.get_closest_marker(name) for name, is_met in NEEDS.items() if not is_met):
        return True
    if item.config.option.device == "emulated" and item.get_closest_marker("beyond_emulation"):
        return True
    return any(sys.platform not in marker.args for marker in item.iter_markers("only_on"))


def pytest_collection_modifyitems(config, items):
    able = [item for item in items if not is_left_out(item)]
    kept = sampling.sample_of(able, config.option.every, config.option.offset or 0)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def pytest_terminal_summary(terminalreporter, config):
    if config.option.every > 1:
        every, offset = config.option.every, config.option.offset
        terminalreporter.write_line(f"A sample: --every={every} --offset={offset}")
    terminalreporter.write_line(f"torch {torch.__version__}, {opwheel.library_path().name}")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pytest_generate_tests(metafunc):
    if "isa" in metafunc.fixturenames:
        on_device = metafunc.config.option.device
        choices = ["deterministic", "any_order"] if on_device else usable_instruction_sets()
        metafunc.parametrize("isa", choices, indirect=True)


@pytest.fixture
def isa(request, monkeypatch):
    """Each set of kernels that the device has."""
    if request.config.option.device:
        monkeypatch.setattr(devices.state, "deterministic", request.param == "deterministic")
        yield request.param
        return
    before = NATIVE.cpu()
    NATIVE.set_cpu(request.param)
    yield request.param
    NATIVE.set_cpu(before)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)

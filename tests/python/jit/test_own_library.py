"""A torch that the wheel has no library for. Needs --misfit-wheel."""

import json
import os
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from opwheel._base.cache import cache_folder
from support.paths import ROOT
from support.processes import failure_of, output_of, run, run_opwheel

from .workshop import Workshop, printed_by, wait_until

USE = """
import torch
from opwheel import ops
src = torch.tensor([1.0, 5, 2], requires_grad=True)
ops.scatter_max(src, torch.tensor([0, 0, 1]))[0].sum().backward()
print(src.grad.tolist())
"""
GRADIENT = "[0.0, 1.0, 1.0]"


@pytest.fixture(scope="module")
def wheel(request, tmp_path_factory):
    """A workshop in which `opwheel` is that wheel."""
    file = request.config.getoption("--misfit-wheel") or pytest.fail("run `make test-first-use`")
    shop = Workshop(tmp_path_factory.mktemp("own"))
    with zipfile.ZipFile(request.config.invocation_params.dir / file) as archive:
        archive.extractall(shop.root / "site")
    # PYTHONPATH cannot hold the folder's name, which has a colon.
    link = shop.root.with_name("sité packages")
    link.symlink_to(shop.root / "site")
    shop.variables.update(PYTHONPATH=link, OPWHEEL_LIBRARY=None)
    if shutil.which("ccache"):
        shop.compiler.write_text(shop.compiler.read_text().replace("\n/", "\nccache /"))
    shop.cache.mkdir()
    (cache_folder() / "libtorch").mkdir(parents=True, exist_ok=True)
    (shop.cache / "libtorch").symlink_to(cache_folder() / "libtorch")
    yield shop
    shop.close()


def command(shop, *arguments, **variables):
    return run_opwheel(*arguments, **{**shop.variables, **variables})


@pytest.fixture(scope="module")
def first_use(wheel):
    """One process is killed in mid-build, and then two start at once."""
    os.killpg(wheel.start_held(USE).pid, signal.SIGKILL)
    both = [wheel.start(USE) for _ in range(2)]
    # With a warm ccache the build would be over before the other process had to wait.
    wait_until(lambda: any("waiting" in each.said() or each.poll() is not None for each in both))
    wheel.hold.unlink()
    return [(printed_by(each), each.said()) for each in both]


@pytest.fixture(scope="module")
def library(wheel, first_use):
    return Path(output_of(command(wheel, "path", OPWHEEL_NO_BUILD=1)))


def test_what_does_not_build(wheel, tmp_path):
    empty = dict(OPWHEEL_CACHE=tmp_path / "cache")
    forbidden = failure_of(command(wheel, "path", OPWHEEL_NO_BUILD=1, **empty))
    assert "OPWHEEL_NO_BUILD forbids a build" in forbidden
    doctor = json.loads(failure_of(command(wheel, "doctor", "--json", **empty)))
    assert doctor["problem"].endswith("-m opwheel build")
    assert "build --torch 2.7" in failure_of(command(wheel, "path", "--torch", "2.7", **empty))
    assert not (tmp_path / "cache").exists()

    message = failure_of(command(wheel, "path", CXX=None, PATH="/nowhere", **empty))
    assert "No opwheel library fits this torch" in message and "no C++ compiler" in message


def test_first_use_builds_once_and_says_so(wheel, first_use):
    assert [printed for printed, _ in first_use] == [GRADIENT] * 2
    builder, waiter = sorted(said for _, said in first_use)
    assert builder.startswith("opwheel: building its library for torch 2.")
    assert waiter.startswith("opwheel: waiting up to") and "building" not in waiter
    assert wheel.leftovers() == []


def test_afterwards_everything_finds_it(wheel, library):
    calls = wheel.calls()
    assert library.is_relative_to(wheel.cache)
    later = wheel.start(USE, CXX=None, PATH="/nowhere")
    assert (printed_by(later), later.said()) == (GRADIENT, "")
    for options in ["--torch", torch.__version__], ["--libtorch", Path(torch.__file__).parent]:
        for verb in "path", "build":
            assert output_of(command(wheel, verb, *options)) == str(library)
    assert "built on this machine" in output_of(command(wheel, "doctor"))
    assert wheel.calls() == calls


def test_it_passes_the_contract(wheel, library):
    tests = ["tests/contract", "tests/csrc/capi/test_c_api.py"]
    summary = output_of(
        run(sys.executable, "-m", "pytest", "-q", *tests, cwd=ROOT, OPWHEEL_LIBRARY=library)
    )
    assert " passed" in summary


def test_it_exports_and_needs_what_the_wheel_s_do(wheel, library):
    def interface(path):
        exported = output_of(run("nm", "--dynamic", "--defined-only", "--just-symbols", path))
        dynamic = output_of(run("readelf", "--dynamic", path)).splitlines()
        return exported, sorted(line for line in dynamic if "NEEDED" in line or "FLAGS" in line)

    assert interface(library) == interface(next(wheel.root.glob("site/opwheel/lib/*_torch*")))


def test_build_for_another_torch_fetches_its_headers(wheel, library, tmp_path):
    output = wheel.build("--torch", "1.11.0", "-o", tmp_path)
    assert output.name == "libopwheel_cpu_torch1_11_oldabi.so"
    found = Path(output_of(command(wheel, "path", "--torch", "1.11")))
    assert found.read_bytes() == output.read_bytes()

    (core,) = wheel.cache.glob("libtorch/1.11.0-linux-x86_64/lib/libtorch_cpu.so")
    load = "import ctypes, sys; print([*map(ctypes.CDLL, sys.argv[1:])][1].opwheel_load_status())"
    assert output_of(run(sys.executable, "-c", load, core, output)) == "0"


def test_clang_builds_from_a_wheel_that_gcc_built(wheel, tmp_path):
    variables = {**wheel.variables, "CXX": "clang++", "OPWHEEL_CACHE": tmp_path}
    assert output_of(run(sys.executable, "-c", USE, **variables)) == GRADIENT

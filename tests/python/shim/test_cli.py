import json
import platform
import shutil
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
import torch

import opwheel
from opwheel._library.catalog import installed_libraries
from support.processes import ALL_UPSTREAM, failure_of, output_of, run, run_opwheel, run_python


@pytest.fixture(autouse=True)
def nothing_built_before(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWHEEL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def without_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('no torch', name='torch')")
    return dict(PYTHONPATH=tmp_path)


def test_installed_command():
    command = Path(sysconfig.get_path("scripts"), "opwheel")
    assert output_of(run(command, "path")) == str(opwheel.library_path())
    assert output_of(run(command, "--version")) == f"opwheel {metadata.version('opwheel')}"


def test_path_for_a_host_needs_no_torch(without_torch):
    pin = next(library for library in installed_libraries() if library.binding == "pinned")
    version = "{}.{}.0".format(*pin.torch)
    result = run_opwheel("path", "--torch", version, "--abi", pin.abi, **without_torch)
    assert (output_of(result), result.stderr) == (str(pin.path), "")

    by_folder = run_opwheel("path", "--libtorch", Path(torch.__file__).parent, **without_torch)
    assert output_of(by_folder) == output_of(run_opwheel("path", "--torch", torch.__version__))
    assert ("no gradients" in by_folder.stderr) == ("stable" in Path(by_folder.stdout).name)


def test_path_for_onnxruntime_needs_no_torch_and_checks_the_file(without_torch, tmp_path):
    path = Path(output_of(run_opwheel("path", "--onnxruntime", **without_torch)))
    assert path.stem == "libopwheel_cpu_onnxruntime" and b"RegisterCustomOps" in path.read_bytes()
    assert "is for onnxruntime" in failure_of(run_opwheel("path", OPWHEEL_LIBRARY=path))

    ignored = shutil.ignore_patterns("source", "libopwheel_*")
    copy = (
        shutil.copytree(path.parents[1], tmp_path / "opwheel", ignore=ignored) / "lib" / path.name
    )
    assert "is missing" in failure_of(run_opwheel("path", "--onnxruntime", **without_torch))
    copy.write_bytes(path.read_bytes()[:5000])
    message = failure_of(run_opwheel("path", "--onnxruntime", **without_torch))
    assert f"{copy} is damaged" in message and "--force-reinstall" in message


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "-m pip install torch"),
        (["--torch", "1.10.2"], "1.11 is the oldest that works"),
        (["--torch", "latest"], "'latest' is not a torch version"),
        (["--libtorch", "nowhere"], "nowhere is not a libtorch folder"),
        (["--abi", "old"], "--abi goes with --torch"),
        (["--onnxruntime", "--flavor", "cu118"], "the library for onnxruntime is for the CPU"),
    ],
)
def test_path_says_what_is_wrong(without_torch, arguments, message):
    assert message in failure_of(run_opwheel("path", *arguments, **without_torch))


@pytest.mark.only_on("linux")
@pytest.mark.parametrize(
    "arguments, command",
    [
        (["--torch", "2.5.1"], "opwheel build --torch 2.5.1\n"),
        (["--torch", "2.5.1", "--abi", "old"], "opwheel build --torch 2.5.1 --abi old\n"),
        (["--torch", "2.4.1", "--abi", "new"], "opwheel build --libtorch <"),
    ],
)
def test_path_says_how_to_build_a_missing_pin(without_torch, arguments, command):
    assert command in failure_of(run_opwheel("path", *arguments, **without_torch))


def test_path_for_a_libtorch_that_has_no_headers_and_does_not_load(tmp_path):
    (tmp_path / "libtorch_cpu.so").write_text("no library")
    message = failure_of(run_opwheel("path", "--libtorch", tmp_path))
    assert "cannot be asked for its version (OSError: " in message
    assert message.endswith("Name the version with --torch.\n")


def test_doctor_finds_the_best_instruction_set():
    report = json.loads(output_of(run_opwheel("doctor", "--json", OPWHEEL_CPU=None)))
    assert report["problem"] is None
    assert report["chosen"] == str(opwheel.library_path())
    assert torch.__version__ in report["torch"]
    assert sorted(report["upstream"]) == ALL_UPSTREAM
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        flags = set(Path("/proc/cpuinfo").read_text().split())
        has_avx512 = {"avx512f", "avx512dq", "avx512bw", "avx512vl"} <= flags
        assert report["cpu"] == (
            "avx512" if has_avx512 else "avx2" if "avx2" in flags else "baseline"
        )


def test_doctor_shows_a_forced_instruction_set_and_a_broken_package(tmp_path):
    (tmp_path / "torchvision.py").write_text("raise OSError('cannot open libpng')")
    report = output_of(run_opwheel("doctor", OPWHEEL_CPU="baseline", PYTHONPATH=tmp_path))
    assert "cpu      baseline" in report
    assert "torchvision: installed but broken (OSError: cannot open libpng)" in report


def test_doctor_refuses_an_unknown_instruction_set():
    report = failure_of(run_opwheel("doctor", OPWHEEL_CPU="sse9"))
    assert "OPWHEEL_CPU is 'sse9', but this CPU can run only baseline" in report


def test_doctor_without_torch(without_torch):
    report = json.loads(failure_of(run_opwheel("doctor", "--json", **without_torch)))
    assert "-m pip install torch" in report["problem"]
    assert report["libraries"]
    assert "OpwheelError" in run_python("import opwheel; opwheel.load()", **without_torch).stderr


@pytest.mark.only_on("linux")
def test_library_that_the_system_refuses(tmp_path):
    library = tmp_path / "library.so"
    content = opwheel.library_path().read_bytes()
    library.write_bytes(content.replace(b"_ZNSt13runtime_error", b"_ZNSt13runtime_errox"))
    report = failure_of(run_opwheel("doctor", OPWHEEL_LIBRARY=library))
    assert "library.so does not work with this build of torch or this system" in report
    assert f"Found: torch {torch.__version__}" in report
    assert "To mend this, run: " in report

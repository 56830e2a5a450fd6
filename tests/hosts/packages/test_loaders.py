"""What the loaders of Java and .NET both promise."""

import pytest
import torch

import opwheel

from .wire import step, typed, value_of

NMS = typed("nms", torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 3]]), torch.tensor([1.0, 2]), 0.5)


@pytest.fixture(params=["java", "dotnet"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "hosts, version",
    [("java_on", version) for version in ("2.5.1", "2.7.1")]
    + [("dotnet_on", version) for version in ("1.11.0", "2.5.1", "2.7.1", "2.10.0", "2.16.0")],
)
def test_the_package_has_the_library_for_each_libtorch(request, hosts, version):
    host = request.getfixturevalue(hosts)(version)
    (kept,), library, maps = host.values(NMS, step("load"), step("maps"))
    assert kept.tolist() == [1]
    pinned = version != "2.16.0"
    assert library["torch"] == (version.rpartition(".")[0] if pinned else "2.10")
    assert library["gradients"] == pinned
    assert (library["version"], library["flavor"]) == (opwheel.__version__, "cpu")
    assert {line.split()[-1] for line in maps.splitlines() if "libopwheel" in line} == {
        library["path"]
    }
    assert "libpython" not in maps and "libtorch_python" not in maps


def test_a_file_that_does_not_fit_is_never_loaded(host, library_for, tmp_path):
    right = library_for(host.torch)
    content = right.read_bytes()
    altered = {
        "cut.so": content[: len(content) // 2],
        "header.so": content[:20],
        "empty.so": b"",
        "info.so": content.replace(b'"torch":"', b'"torch":"x'),
        "abi.so": content.replace(b'"abi":"new"', b'"abi":"old"'),
        "old.so": content.replace(b'"api":2', b'"api":1'),
        "symbol.so": content.replace(b"_ZNSt13runtime_error", b"_ZNSt13runtime_errox"),
    }
    for name, changed in altered.items():
        (tmp_path / name).write_bytes(changed)
    running = f"on torch {host.torch} (new C++ ABI). `opwheel path --torch {host.torch} --abi new`"
    expected = {
        library_for("2.5.1"): "is for torch 2.5 (new C++ ABI)",
        library_for("1.11.0"): running,
        opwheel.onnx.library_path(): "is for onnxruntime, and not for",
        tmp_path / "abi.so": "(old C++ ABI), but",
        tmp_path / "cut.so": f"is damaged: it ends after {len(content) // 2} bytes",
        tmp_path / "header.so": "is damaged: it ends after 20 bytes",
        tmp_path / "empty.so": "is not an opwheel library",
        tmp_path / "info.so": "is not an opwheel library",
        tmp_path / "old.so": "which is too old",
        tmp_path / "symbol.so": "does not work with this build of torch or this system",
        tmp_path / "absent.so": "is not a file",
        tmp_path: "is not a file",
    }
    loads = [step("load", path=path) for path in expected]
    *refused, maps, loaded, kept, again = host.take(
        *loads, step("maps"), step("load", path=right), NMS, loads[0]
    )
    for outcome, (path, problem) in zip(refused, expected.items()):
        assert host.message_of(outcome).startswith(f"{path} ")
        assert problem in host.message_of(outcome)
        assert f"{path}\n" not in value_of(maps)
    assert value_of(loaded)["path"] == str(right)
    assert value_of(kept)[0].tolist() == [1]
    assert again == refused[0]


def test_loading_the_wrong_pin_by_hand_is_an_exception_too(host, library_for):
    wrong, kept = host.take(step("system_load", path=library_for("1.11.0")), NMS)
    assert "undefined symbol" in wrong["error"]
    assert value_of(kept)[0].tolist() == [1]


def test_calls_work_beside_a_copy_that_was_loaded_first(host, library_for):
    first = library_for(host.torch)
    _, library, (kept,) = host.values(step("system_load", path=first), step("load"), NMS)
    assert library["path"] != str(first)
    assert kept.tolist() == [1]


def test_failed_registration_is_reported(host):
    (outcome,) = host.take(step("load"), OPWHEEL_ALIASES="torch_vision")
    assert "OPWHEEL_ALIASES names 'torch_vision'" in host.message_of(outcome)

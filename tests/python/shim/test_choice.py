"""Which library is chosen, and what the error says when none can be."""

import json
import shutil
from importlib import metadata
from pathlib import Path

import pytest
import torch

import opwheel
from opwheel._base import cache as _cache
from opwheel._base.libtorch import TorchBuild, imported_torch, inspect_libtorch, installed_libtorch
from opwheel._base.package_files import matrix, source_folder
from opwheel._base.pins import fetchable_pin
from opwheel._base.shell import unset_command
from opwheel._build.own_library import folder_of_built_libraries
from opwheel._library import catalog as _catalog
from opwheel._library import choice as _choice
from opwheel._library import integrity as _integrity

REAL_LIBRARY = opwheel.library_path()
WHEEL = ["stable", "torch1_12_oldabi", "torch2_5", "torch2_5_oldabi", "torch2_7", "torch2_10"]


def fake_library(folder, suffix, **changes):
    pin = suffix.removeprefix("torch").removesuffix("_oldabi").replace("_", ".")
    info = dict(version=opwheel.__version__, flavor="cpu", binding="pinned", torch=pin, abi="new")
    info.update({"binding": "stable", "torch": "2.10"} if suffix == "stable" else {})
    info.update({"abi": "old"} if suffix.endswith("_oldabi") else {}, **changes)
    path = folder / f"libopwheel_cpu_{suffix}.so"
    path.write_text(f"opwheel-build-info:{json.dumps(info)}\0")
    return path


@pytest.fixture
def lib(tmp_path, monkeypatch):
    """An empty folder in place of the package's libraries."""
    shutil.copy(Path(opwheel.__file__).with_name("matrix.json"), tmp_path)
    monkeypatch.setattr(opwheel, "__path__", [str(tmp_path)])
    monkeypatch.setattr(_catalog, "package_folder_of", lambda flavor: None)
    monkeypatch.delenv("OPWHEEL_LIBRARY", raising=False)
    (tmp_path / "lib").mkdir()
    return tmp_path / "lib"


@pytest.fixture
def pretend_torch(monkeypatch):
    return lambda *build: monkeypatch.setattr(_choice, "imported_torch", lambda: TorchBuild(*build))


def error_of(function):
    with pytest.raises(opwheel.OpwheelError) as caught:
        function()
    return str(caught.value)


@pytest.mark.parametrize(
    "build, for_python, for_host",
    [
        (("1.12.1+cu102", "old"), "torch1_12_oldabi", "torch1_12_oldabi"),
        (("2.5.1", "old"), "torch2_5_oldabi", "torch2_5_oldabi"),
        (("2.5.1", "new"), "torch2_5", "torch2_5"),
        (("2.5.1", None), "torch2_5", "torch2_5"),
        (("2.7.0a0+git1234", "new"), "torch2_7", "torch2_7"),
        (("2.10.0+cpu", "new"), "stable", "torch2_10"),
        (("2.16.0", "new"), "stable", "stable"),
        (("3.0.0.dev20270101", "new"), "stable", "stable"),
    ],
)
def test_choice(lib, pretend_torch, build, for_python, for_host):
    files = {suffix: fake_library(lib, suffix) for suffix in WHEEL}
    pretend_torch(*build)
    assert opwheel.library_path() == files[for_python]
    assert _choice.choose_for_host(TorchBuild(*build)).library.path == files[for_host]


@pytest.mark.parametrize("build", [("2.1.2", "old"), ("2.7.1", "old"), ("2.9.1", "new")])
def test_nothing_fits(lib, pretend_torch, build):
    files = [fake_library(lib, suffix) for suffix in WHEEL]
    pretend_torch(*build)
    message = error_of(opwheel.library_path)
    assert f"torch {build[0]} ({build[1]} C++ ABI)" in message
    assert all(file.name in message for file in files)
    assert "-m pip install --force-reinstall" in message


def fake_built_library(suffix, libtorch):
    entry = folder_of_built_libraries(source_folder()) / libtorch
    entry.mkdir(parents=True)
    library = fake_library(entry, suffix)
    _cache.seal(library, {"libtorch": libtorch})
    return library


@pytest.fixture
def sources(lib, tmp_path, monkeypatch):
    monkeypatch.setenv("OPWHEEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OPWHEEL_NO_BUILD", "1")
    monkeypatch.setattr(_choice, "BUILDS_JUST_IN_TIME", True)
    (tmp_path / "source").mkdir()
    (tmp_path / "source/recipe.json").write_text("{}")
    return tmp_path / "source"


def test_choice_among_pins_that_were_built_here(lib, sources, pretend_torch):
    pretend_torch("2.4.1", "new")
    for_another_build = fake_built_library("torch2_4", "0123")
    assert opwheel.library_path() == for_another_build
    from_the_wheel = fake_library(lib, "torch2_4")
    assert opwheel.library_path() == from_the_wheel
    for_this_build = fake_built_library("torch2_4", installed_libtorch().identity)
    assert opwheel.library_path() == for_this_build
    assert _choice.choose_for_host(TorchBuild("2.4.0", None)).library.path == from_the_wheel


def test_python_keeps_the_stable_library_when_a_pin_is_built(lib, sources, pretend_torch):
    pretend_torch("2.16.0", "new")
    stable = fake_library(lib, "stable")
    built = fake_built_library("torch2_16", installed_libtorch().identity)
    assert opwheel.library_path() == stable
    assert _choice.choose_for_host(TorchBuild("2.16.0", None)).library.path == built


@pytest.mark.parametrize("changed", ["library", "sources"])
def test_a_built_library_that_is_outdated_is_not_chosen(sources, pretend_torch, changed):
    pretend_torch("2.4.1", "new")
    library = fake_built_library("torch2_4", "0123")
    with (library if changed == "library" else sources / "recipe.json").open("a") as file:
        file.write(" ")
    message = error_of(opwheel.library_path)
    assert "OPWHEEL_NO_BUILD forbids a build" in message
    assert message.endswith("-m opwheel build")


def test_no_library_at_all(lib):
    assert "Libraries present: none" in error_of(opwheel.library_path)


@pytest.mark.parametrize(
    "damage, problem",
    [
        (lambda content: content[: len(content) - 100], "is damaged: it ends after"),
        (lambda content: content[:20], "is damaged: it ends after 20 bytes"),
        (lambda content: b"", "is damaged, or is not an opwheel library"),
        (lambda content: content.replace(b'"binding"', b'"b?nding"'), "is damaged"),
    ],
)
def test_damaged_library(lib, damage, problem):
    (lib / REAL_LIBRARY.name).write_bytes(damage(REAL_LIBRARY.read_bytes()))
    message = error_of(opwheel.library_path)
    assert f"{REAL_LIBRARY.name} {problem}" in message
    assert f"torch {torch.__version__}" in message
    assert "-m pip install --force-reinstall" in message


def test_one_changed_byte_is_found(lib, monkeypatch):
    content = bytearray(REAL_LIBRARY.read_bytes())
    copy = lib / REAL_LIBRARY.name
    copy.write_bytes(content)
    record = next(file for file in metadata.files("opwheel") if file.name == copy.name)
    assert _integrity.recorded_file(REAL_LIBRARY) == record
    monkeypatch.setattr(_integrity, "recorded_file", lambda path: record)
    assert opwheel.library_path() == copy
    content[len(content) // 2] ^= 1
    copy.write_bytes(content)
    assert "its hash is not the one in the wheel" in error_of(opwheel.library_path)


def test_library_of_another_release(lib, pretend_torch):
    fake_library(lib, "stable", version="0.0.1")
    pretend_torch("2.16.0", "new")
    assert "is from opwheel 0.0.1" in error_of(opwheel.library_path)


def test_variable_names_a_library(lib, tmp_path, monkeypatch):
    renamed = Path(shutil.copy(REAL_LIBRARY, tmp_path / "my ops é.so"))
    monkeypatch.setenv("OPWHEEL_LIBRARY", str(renamed))
    assert opwheel.library_path() == renamed

    for path, problem in [
        (fake_library(tmp_path, "torch1_11"), "is for torch 1.11"),
        (tmp_path / "missing.so", "cannot be read"),
        (tmp_path, "cannot be read"),
    ]:
        monkeypatch.setenv("OPWHEEL_LIBRARY", str(path))
        message = error_of(opwheel.library_path)
        assert f"OPWHEEL_LIBRARY names {path}, which {problem}" in message
        assert message.endswith(unset_command("OPWHEEL_LIBRARY"))


def test_libtorch_folder_tells_what_torch_does():
    found, running = inspect_libtorch(Path(torch.__file__).parent).build, imported_torch()
    assert (found.minor, found.abi) == (running.minor, running.abi)


@pytest.mark.parametrize("named", [".", "lib", "lib/python3.11/site-packages/torch"])
def test_libtorch_in_a_conda_prefix(tmp_path, named):
    header = tmp_path / "include/torch/csrc/api/include/torch/version.h"
    for folder in header.parent, tmp_path / "lib/python3.11/site-packages/torch/lib":
        folder.mkdir(parents=True)
    parts = {"MAJOR": 2, "MINOR": 4, "PATCH": 1}
    header.write_text("".join(f"#define TORCH_VERSION_{k} {v}\n" for k, v in parts.items()))
    (tmp_path / "lib/libc10.so").write_bytes(b"_ZN3c1014DeviceTypeNameB5cxx11ENS_10DeviceTypeEb")
    libtorch = inspect_libtorch(tmp_path / named)
    assert libtorch.build == TorchBuild("2.4.1", "new")
    assert (libtorch.include_dir, libtorch.library_dir) == (tmp_path / "include", tmp_path / "lib")


@pytest.mark.parametrize(
    "machine, version, abi, pin",
    [
        ("x86_64", "2.5.1", "new", "2.5-new"),
        ("x86_64", "2.6.0", "old", "2.6"),
        ("aarch64", "2.5.1", "old", "2.5"),
        ("aarch64", "2.5.1", "new", None),
        ("aarch64", "2.6.0", "old", None),
        ("aarch64", "2.6.0", "new", "2.6"),
        ("aarch64", "2.7.1", "new", "2.7"),
    ],
)
def test_a_pin_is_fetched_only_in_an_abi_that_it_has(monkeypatch, machine, version, abi, pin):
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert fetchable_pin(matrix(), TorchBuild(version, abi)) == pin

"""Which flavor is chosen, for each pairing of a torch build and the installed flavors."""

import itertools
import json
import shutil
import sys
import warnings
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import opwheel
from opwheel._base.flavors import build_info_header
from opwheel._base.libtorch import TorchBuild
from opwheel._base.package_files import matrix
from opwheel._base.shell import with_variable
from opwheel._cli.main import main
from opwheel._library import catalog as _catalog
from opwheel._library import choice as _choice
from opwheel._library import installation as _installation

MATRIX = matrix()
CUDA_FLAVORS = ["cu113", "cu118", "cu128", "cu130"]
KERNELS = "kernels.dll" if sys.platform == "win32" else "kernels.so"
EVERY_SET = [each for size in range(5) for each in itertools.combinations(CUDA_FLAVORS, size)]


def write_marked(path, marker, **info):
    path.write_text(f"opwheel-{marker}-info:{json.dumps(info)}\0")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts stand-ins for a flavor's files in place of the package's libraries."""
    shutil.copy(Path(opwheel.__file__).with_name("matrix.json"), tmp_path)
    monkeypatch.setattr(opwheel, "__path__", [str(tmp_path)])
    monkeypatch.setattr(_catalog, "package_folder_of", lambda flavor: None)
    monkeypatch.setattr(_choice, "_warned", set())
    monkeypatch.delenv("OPWHEEL_LIBRARY", raising=False)
    lib = tmp_path / "lib"
    lib.mkdir()

    def install_flavor(flavor, version=opwheel.__version__):
        row, common = MATRIX["flavors"][flavor], dict(version=version, flavor=flavor)
        files = {"stable": ("stable", "2.10", "new")} if row["stable"] else {}
        for pin in row["pins"]:
            for abi in MATRIX["pins"][pin]["linux_x86_64_abis"]:
                suffix = f"torch{pin.replace('.', '_')}{'_oldabi' * (abi == 'old')}"
                files[suffix] = "pinned", pin, abi
        for suffix, (binding, torch, abi) in files.items():
            path = lib / f"libopwheel_{flavor}_{suffix}.so"
            write_marked(path, "build", **common, binding=binding, torch=torch, abi=abi)
        companion = lib / f"libopwheel_{flavor}_{KERNELS}"
        if flavor != "cpu":
            write_marked(companion, "companion", **common, nvcc="1.2.3", architectures=[80])
        return companion

    install_flavor("cpu")
    return install_flavor


@pytest.fixture
def choose(monkeypatch):
    """The name of the file for a torch, and the warnings of two calls."""

    def for_torch(*build):
        monkeypatch.setattr(_choice, "imported_torch", lambda: TorchBuild(*build))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            (path,) = {opwheel.library_path(), opwheel.library_path()}
        return path.stem.removeprefix("libopwheel_"), [str(each.message) for each in caught]

    return for_torch


@pytest.mark.parametrize(
    "build, flavor, suffix",
    [
        (("1.11.0+cu113", "old", "11.3"), "cu113", "torch1_11_oldabi"),
        (("1.12.1+cu116", "old", "11.6"), "cu113", "torch1_12_oldabi"),
        (("1.12.1+cu102", "old", "10.2"), None, "torch1_12_oldabi"),
        (("1.13.1+cu117", "old", "11.7"), None, "torch1_13_oldabi"),
        (("2.0.1+cu117", "old", "11.7"), "cu118", "torch2_0_oldabi"),
        (("2.1.2+cu121", "old", "12.1"), "cu128", "torch2_1_oldabi"),
        (("2.5.1+cu118", "old", "11.8"), "cu118", "torch2_5_oldabi"),
        (("2.5.1", "new", "11.8"), "cu118", "torch2_5"),
        (("2.6.0+cu124", "old", "12.4"), "cu128", "torch2_6_oldabi"),
        (("2.6.0+cu126", "new", "12.6"), "cu128", "torch2_6"),
        (("2.7.1+cpu", "new", None), None, "torch2_7"),
        (("2.7.1+cu118", "new", "11.8"), "cu118", "torch2_7"),
        (("2.9.1+cu130", "new", "13.0"), "cu130", "torch2_9"),
        (("2.10.0+cu128", "new", "12.8"), "cu128", "stable"),
        (("2.10.0+rocm7.1", "new", None), None, "stable"),
        (("2.16.0+cu126", "new", "12.6"), "cu128", "stable"),
        (("2.16.0+cu132", "new", "13.2"), "cu130", "stable"),
        (("3.0.0+cu140", "new", "14.0"), None, "stable"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_each_pairing(install, choose, tmp_path, build, flavor, suffix):
    for installed in EVERY_SET:
        for file in tmp_path.glob("lib/libopwheel_cu*"):
            file.unlink()
        for each in installed:
            install(each)
        chosen, said = choose(*build)
        assert chosen == f"{flavor if flavor in installed else 'cpu'}_{suffix}"
        assert len(said) == (bool(installed) and flavor not in installed)
        for message in said:
            assert f"{' and '.join(installed)} cannot be used, since torch {build[0]}" in message
            assert (f"for CUDA {build[2]}" if build[2] else "without CUDA") in message
            assert not flavor or message.endswith(f" opwheel-{flavor}=={opwheel.__version__}")


def test_a_flavor_that_lacks_the_abi(install, choose, tmp_path):
    install("cu128")
    info = dict(version=opwheel.__version__, flavor="cpu", binding="pinned", torch="2.4", abi="new")
    write_marked(tmp_path / "lib/libopwheel_cpu_torch2_4.so", "build", **info)
    chosen, (said,) = choose("2.4.1", "new", "12.0")
    assert chosen == "cpu_torch2_4"
    assert "cu128 has no library for torch 2.4.1 (new C++ ABI)" in said
    assert f"run: {with_variable('OPWHEEL_FLAVOR', 'cu128', '')}" in said


def test_a_flavor_of_another_release_is_never_chosen(install, choose):
    install("cu130", version="0.0.1")
    chosen, (said,) = choose("2.16.0", "new", "13.2")
    assert chosen == "cpu_stable"
    assert "libopwheel_cu130_stable.so is from opwheel 0.0.1" in said


@pytest.mark.parametrize(
    "damage, problem",
    [
        (Path.unlink, "cannot be read"),
        (lambda path: path.write_bytes(b"\x7fELF\x02\x01"), "is damaged: it ends after 6 bytes"),
        (lambda path: path.write_bytes(b""), "is damaged, or is not opwheel's"),
        (
            lambda path: path.write_text(path.read_text().replace(opwheel.__version__, "0.0.1")),
            "is from opwheel 0.0.1",
        ),
    ],
)
def test_a_damaged_companion(install, choose, damage, problem):
    damage(install("cu130"))
    chosen, (said,) = choose("2.16.0", "new", "13.2")
    assert chosen == "cpu_stable"
    assert f"needs libopwheel_cu130_{KERNELS} beside it, which {problem}" in said


def test_a_companion_is_no_library(install, monkeypatch):
    companion = install("cu130")
    assert companion not in [each.path for each in _catalog.installed_libraries()]
    monkeypatch.setenv("OPWHEEL_LIBRARY", str(companion))
    with pytest.raises(opwheel.OpwheelError, match="is not an opwheel library"):
        opwheel.library_path()


def test_a_flavor_that_no_torch_needs_is_to_be_uninstalled(install, choose, monkeypatch):
    install("cu118"), install("cu130")
    monkeypatch.setattr(_installation, "_distribution", lambda *_: metadata.distribution("opwheel"))
    _, (said,) = choose("2.7.1+cpu", "new", None)
    assert said.endswith("-m pip uninstall opwheel-cu118 opwheel-cu130")


@pytest.mark.parametrize(
    "options, status, printed",
    [
        ("--torch 2.7.1", 0, "cpu_torch2_7.so"),
        ("--torch 2.7.1 --flavor cpu", 0, "cpu_torch2_7.so"),
        ("--torch 2.7.1 --flavor cu128", 0, "cu128_torch2_7.so"),
        ("--torch 2.5.1 --flavor cu128", 0, "cu128_torch2_5.so"),
        ("--torch 2.5.1 --flavor cu128 --abi old", 0, "cu128_torch2_5_oldabi.so"),
        ("--torch 2.10.0 --flavor cu128", 0, "cu128_torch2_10.so"),
        ("--torch 2.16.0 --flavor cu128", 0, "OPWHEEL_FLAVOR=cu128 and OPWHEEL_LIBTORCH"),
        ("--flavor cu128", 0, "cu128_stable.so"),
        ("--flavor cpu", 0, "cpu_stable.so"),
        ("--torch 2.7.1 --flavor cu118", 1, "cu118 is not installed"),
        ("--torch 2.7.1 --flavor cu130", 1, "for torch 2.7.1, which has cpu, cu118, cu128"),
        ("--torch 2.7.1 --flavor gpu", 1, "'gpu' is not a flavor"),
        ("--cmake --flavor cu128", 1, "set opwheel_FLAVOR"),
    ],
)
def test_path_for_a_flavor(install, monkeypatch, capsys, options, status, printed):
    install("cu128")
    monkeypatch.setattr(_choice, "imported_torch", lambda: TorchBuild("2.10.0", "new", "12.8"))
    monkeypatch.setattr(sys, "argv", ["opwheel", "path", *options.split()])
    assert main() == status
    assert printed in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "torch, extras",
    [
        ("1.12", '{11, "cu113"}'),
        ("1.13", ""),
        ("2.5", '{11, "cu118"}, {12, "cu128"}'),
        ("2.16", '{12, "cu128"}, {13, "cu130"}'),
    ],
)
def test_a_library_knows_the_extras_for_its_torch(torch, extras):
    header = build_info_header(MATRIX, dict(version="1.0", flavor="cpu", torch=torch))
    assert f"#define OPWHEEL_CUDA_EXTRAS {extras}\n" in header


def test_each_flavor_has_an_extra_of_exactly_this_version():
    ours = [
        each for each in map(Requirement, metadata.requires("opwheel")) if "opwheel" in each.name
    ]
    for name, row in MATRIX["flavors"].items():
        asking = dict(sys_platform="linux", platform_machine="x86_64", extra=name)
        asked = [f"{each.name}{each.specifier}" for each in ours if each.marker.evaluate(asking)]
        assert asked == [f"{row['distribution']}=={opwheel.__version__}"] * (name != "cpu")

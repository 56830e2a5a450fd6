"""What lies in each wheel."""

import json
import re
import zipfile
from email.parser import Parser

import pytest

import opwheel
from opwheel._integrity import build_info
from support.manual import ROOT
from support.processes import output_of, run

FLAVORS, PINS = map(json.loads((ROOT / "tools/matrix.json").read_text()).get, ("flavors", "pins"))
SYSTEM = r"libstdc\+\+|libgcc_s|libm|libc|libdl|librt|libpthread|ld-linux.*"


@pytest.fixture(scope="module")
def unpacked(wheels, flavor, tmp_path_factory):
    folder = tmp_path_factory.mktemp(flavor)
    with zipfile.ZipFile(wheels[flavor]) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def companion(unpacked, flavor):
    return unpacked / f"opwheel/lib/libopwheel_{flavor}_kernels.so"


@pytest.fixture
def libraries(companion):
    others = sorted(set(companion.parent.iterdir()) - {companion})
    assert others
    return others


@pytest.fixture
def info(companion):
    return json.loads(re.search(rb"opwheel-companion-info:(.*?)\0", companion.read_bytes())[1])


@pytest.fixture
def toolkit(cache, flavor):
    # No registry has the compiler of CUDA 11.3.
    return cache / "cuda" / FLAVORS[flavor]["toolkit"].replace("11.3", "11.8")


def symbols(file, option):
    lines = output_of(run("nm", "--dynamic", option, file)).splitlines()
    return {line.split()[-1] for line in lines}


def assert_needs_only(file, allowed):
    dynamic = output_of(run("readelf", "--dynamic", file))
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", dynamic)
    assert needed and [name for name in needed if not re.fullmatch(allowed, name)] == []
    assert "NOW" in dynamic
    assert not re.search("RPATH|RUNPATH", dynamic)
    foreign = [x for x in symbols(file, "--undefined-only") if re.match(r"_*(cu[A-Zd]|Py)", x)]
    assert foreign == []


def test_the_wheel_has_its_own_libraries_and_requires_nothing(wheels, unpacked, flavor):
    assert re.search(r"-py3-none-\w*linux\w+\.whl$", wheels[flavor].name)
    (record,) = unpacked.glob("*.dist-info")
    metadata = Parser().parsestr((record / "METADATA").read_text())
    assert metadata["Name"] == FLAVORS[flavor]["distribution"]
    assert (metadata["Version"], metadata["Requires-Dist"]) == (opwheel.__version__, None)
    for file in unpacked.rglob("*"):
        if file.is_file() and record not in file.parents:
            assert str(file.relative_to(unpacked)).startswith(f"opwheel/lib/libopwheel_{flavor}_")


def test_the_pins_and_architectures_are_those_of_its_row(request, libraries, info, flavor):
    row = FLAVORS[flavor]
    expected = {"stable"} if row["stable"] else set()
    for pin in row["pins"]:
        stem = "torch" + pin.replace(".", "_")
        expected |= {stem + "_oldabi" * (abi == "old") for abi in PINS[pin]["linux_x86_64_abis"]}
    found = {each.stem.removeprefix(f"libopwheel_{flavor}_") for each in libraries}
    if request.config.getoption("--complete"):
        assert (found, info["architectures"]) == (expected, row["architectures"])
    assert found <= expected
    assert set(info["architectures"]) <= set(row["architectures"])


def test_the_companion_exports_one_symbol_and_needs_no_cuda_or_torch(companion):
    assert symbols(companion, "--defined-only") == {"opwheel_cuda_kernels"}
    assert_needs_only(companion, SYSTEM)


def test_a_library_exports_the_c_api_and_has_no_cuda(libraries):
    declared = re.findall(r"(opwheel_\w+)\(", (ROOT / "csrc/capi/opwheel.h").read_text())
    for library in libraries:
        assert symbols(library, "--defined-only") == set(declared)
        assert_needs_only(library, f"libtorch_cpu|libc10|{SYSTEM}")
        assert b".nv_fatbin" not in library.read_bytes()


def test_the_metadata_names_the_real_compiler(libraries, info, toolkit, flavor):
    assert (info["version"], info["flavor"]) == (opwheel.__version__, flavor)
    assert f", V{info['nvcc']}\n" in output_of(run(toolkit / "bin/nvcc", "--version"))
    for library in libraries:
        assert info.items() <= build_info(library.read_bytes()).items()


def test_the_device_code_is_what_the_metadata_says(companion, info, toolkit):
    def architectures(option):
        listing = output_of(run(toolkit / "bin/cuobjdump", option, companion))
        return sorted({int(each) for each in re.findall(r"\.sm_(\d+)\.", listing)})

    assert architectures("--list-elf") == info["architectures"]
    assert architectures("--list-ptx") == info["architectures"][-1:]

"""What lies in each wheel."""

import re
import zipfile

import pytest

import opwheel
from support.processes import output_of, run
from tools.audit.completeness import MATRIX, listed_roles
from tools.audit.files import audit_file
from tools.audit.identity import info_of, role_of

FLAVORS = MATRIX["flavors"]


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
    return info_of(companion.name, companion.read_bytes())


@pytest.fixture
def toolkit(cache, flavor):
    # No registry has the compiler of CUDA 11.3.
    return cache / "cuda" / FLAVORS[flavor]["toolkit"].replace("11.3", "11.8")


def test_the_wheel_passes_the_audit(request, wheels, flavor):
    assert audit_file(wheels[flavor], request.config.getoption("--complete")) == []


def test_the_pins_and_architectures_are_within_its_row(libraries, info, flavor):
    assert {role_of(each.name) for each in libraries} <= listed_roles(flavor, "linux-x86_64")
    assert set(info["architectures"]) <= set(FLAVORS[flavor]["architectures"])


def test_the_metadata_names_the_real_compiler(info, toolkit, flavor):
    assert (info["version"], info["flavor"]) == (opwheel.__version__, flavor)
    assert f", V{info['nvcc']}\n" in output_of(run(toolkit / "bin/nvcc", "--version"))


def test_the_device_code_is_what_the_metadata_says(companion, info, toolkit):
    def architectures(option):
        listing = output_of(run(toolkit / "bin/cuobjdump", option, companion))
        return sorted({int(each) for each in re.findall(r"\.sm_(\d+)\.", listing)})

    assert architectures("--list-elf") == info["architectures"]
    assert architectures("--list-ptx") == info["architectures"][-1:]

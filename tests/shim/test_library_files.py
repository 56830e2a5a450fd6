"""The built files themselves."""

import json
import re
import sys
from pathlib import Path

import pytest

import opwheel
from opwheel._catalog import installed_libraries
from opwheel._flavors import cuda_flavors
from support.processes import output_of, run

PACKAGE = Path(opwheel.__file__).parent
each_library = pytest.mark.parametrize(
    "library", installed_libraries(), ids=lambda each: each.binding
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")


def symbols(library, option):
    lines = output_of(run("nm", "--dynamic", option, library.path)).splitlines()
    return {line.split()[-1] for line in lines}


@linux_only
@each_library
def test_exports_the_c_api_alone(library):
    declared = re.findall(r"(opwheel_\w+)\(", (PACKAGE / "include/opwheel.h").read_text())
    assert symbols(library, "--defined-only") == set(declared)


@linux_only
@each_library
def test_needs_neither_python_nor_openmp(library):
    needed = symbols(library, "--undefined-only")
    assert not [name for name in needed if re.match(r"_?Py|GOMP_|omp_", name)]
    uses_aten = any(re.match(r"_ZNK?(2at|3c10|5torch)", name) for name in needed)
    assert uses_aten == (library.binding == "pinned")

    dynamic = output_of(run("readelf", "--dynamic", library.path))
    allowed = r"libtorch_cpu|libc10|libstdc\+\+|libgcc_s|libm|libc|libdl|libpthread|ld-linux.*"
    for name in re.findall(r"NEEDED.*\[(.*?)\.so", dynamic):
        assert re.fullmatch(allowed, name)
    assert "NOW" in dynamic
    assert not re.search("RPATH|RUNPATH", dynamic)


def test_matrix_is_consistent():
    matrix = json.loads((PACKAGE / "matrix.json").read_text())
    assert matrix["flavors"]["cpu"]["pins"] == list(matrix["pins"])
    for flavor in matrix["flavors"].values():
        assert set(flavor["pins"]) <= set(matrix["pins"])
        assert flavor["stable"] == (matrix["stable_since"] in flavor["pins"])
    for name, flavor in cuda_flavors(matrix).items():
        assert flavor["distribution"] == f"opwheel-{name}"
        assert name == "cu" + flavor["toolkit"].replace(".", "")
        assert flavor["toolkit"].startswith(f"{flavor['cuda_major']}.")
        # The last one gets the PTX.
        assert flavor["architectures"] == sorted(flavor["architectures"])
    for minor, pin in matrix["pins"].items():
        assert pin["release"].startswith(f"{minor}.")

"""`opwheel build` with sources. Needs --host."""

import os
import re
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from support.manual import run_script, write_blocks
from support.processes import failure_of, output_of, run

from .workshop import ANSWER, answer_of, printed_by

MODULE = """
#include <Python.h>
PyMODINIT_FUNC PyInit_a() { return PyModule_New("a"); }
"""
OP = """
#include <torch/csrc/stable/library.h>
STABLE_TORCH_LIBRARY(jit_host, m) { m.def("one() -> ()"); }
"""
BUILD_OPTIONS = """
#include <map>
#include <string>
namespace caffe2 {
const std::map<std::string, std::string>& GetBuildOptions() {
  static const std::map<std::string, std::string> options{{"TORCH_VERSION", "%s"}};
  return options;
}
}
"""
# Each way to run code as a library comes and goes.
TALKATIVE = """
#include <cstdio>
static struct Static {
  Static() { std::puts("static"); }
  ~Static() { std::puts("~static"); }
} object;
__attribute__((constructor(101))) static void first() { std::puts("constructor"); }
__attribute__((destructor)) static void last() { std::puts("destructor"); }
"""


def python_symbols(library):
    return re.findall(r" _?Py\w+", output_of(run("nm", "--dynamic", library)))


def test_the_manual_s_op_runs_in_python_and_in_the_cpp_host(shop, request):
    host = request.config.getoption("--host") or pytest.fail("pass --host, as `make test-jit` does")
    write_blocks("extensions.md", shop.root)
    using = shop.start("import save_model")
    tools = dict(LIBTORCH=Path(torch.__file__).parent, RUN_MODEL=host)
    tools["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    shop.build("soft_shrink.cpp", "--libtorch", tools["LIBTORCH"])
    assert printed_by(using) == "tensor([-2.,  0.,  1.])"

    run_script(shop.root, "host.sh", **tools)
    assert torch.load("output.pt")[0].tolist() == [-2, 0, 1]
    assert python_symbols("libmy_ops.so") == []

    files = [output_of(run("opwheel", "path", **tools)), "model.pt", "inputs.pt", "output.pt"]
    assert "Unknown builtin op: my_ops::soft_shrink" in run(host, *files).stderr
    assert "cannot load gone.so" in failure_of(run(host, "--ops", "gone.so", *files))


def test_a_module_beside_the_ops_is_left_out(shop):
    assert python_symbols(shop.build(shop.write("a.cpp", MODULE + OP))) == []


@pytest.mark.parametrize(
    "code, message",
    [
        (MODULE, "it defines only a Python module, which a host without Python cannot use"),
        ("#include <Python.h>\n" + ANSWER % "Py_IsInitialized()", "no Python: Py_IsInitialized\n"),
        ("int gone(int);\n" + ANSWER % "gone(1)", "no Python: gone(int)\n"),
    ],
)
def test_what_a_host_could_not_load_is_refused(shop, code, message):
    assert message in failure_of(shop.try_build(shop.write("a.cpp", code), "-o", "a.so"))
    assert not Path("a.so").exists()


def test_openmp_is_left_to_libtorch(shop):
    code = "#include <omp.h>\n" + ANSWER % "omp_get_max_threads()"
    library = shop.build(shop.write("a.cpp", code))
    core = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    # As in a host, where libtorch's symbols are not global.
    load = "import ctypes, sys; print([*map(ctypes.CDLL, sys.argv[1:])][1].answer())"
    assert output_of(run(sys.executable, "-c", load, core, library, OMP_NUM_THREADS=5)) == "5"


def load_in_a_host(core, library):
    code = "import ctypes, sys; [*map(ctypes.CDLL, sys.argv[1:])]; print('lives', flush=True)"
    return run(sys.executable, "-c", code, core, library)


def other_libtorch(shop, version, *flags):
    """The system's loader takes it for libtorch. It has nothing but its version."""
    source = shop.write("core.cpp", BUILD_OPTIONS % version)
    link = ["c++", "-shared", "-fPIC", *flags, "-Wl,--no-as-needed,-rpath,."]
    output_of(run(*link, "-Wl,-soname,libc10.so", "-o", "libc10.so", shop.write("c10.cpp", "")))
    output_of(run(*link, "-Wl,-soname,libtorch_cpu.so", "-o", "core.so", source, "libc10.so"))
    return shop.root / "core.so"


@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", "-g"), ("g++", "-flto -fuse-ld=gold"), ("clang++", "-fuse-ld=lld -Wl,-s")],
)
def test_under_another_torch_minor_no_initialiser_runs(shop, compiler, flags):
    source = shop.write("a.cpp", TALKATIVE)
    library = shop.build(source, f"--cflags={flags}", f"--ldflags={flags}", CXX=compiler)
    major, minor = torch.__version__.split(".")[:2]

    fitting = load_in_a_host(other_libtorch(shop, f"{major}.{minor}.7"), library)
    said = output_of(fitting).split()
    said.remove("lives")
    assert said[:2] == ["constructor", "static"] and sorted(said[2:]) == ["destructor", "~static"]
    assert fitting.stderr == ""

    refused = load_in_a_host(other_libtorch(shop, f"{major}.{minor}0.0"), library)
    assert output_of(refused) == "lives"
    assert refused.stderr.startswith(
        f"opwheel: a has registered nothing: it is for torch {major}.{minor}, "
        f"but the loaded libtorch is {major}.{minor}0.0"
    )


def test_under_the_other_cpp_abi_the_loader_refuses(shop):
    library = shop.build(shop.write("a.cpp", TALKATIVE))
    other = f"-D_GLIBCXX_USE_CXX11_ABI={int(not torch.compiled_with_cxx11_abi())}"
    refused = load_in_a_host(other_libtorch(shop, torch.__version__, other), library)
    assert refused.stdout == "" and "undefined symbol: _ZN6caffe215GetBuild" in refused.stderr


def test_an_initialiser_that_throws_aborts_no_host(shop):
    thrower = '#include <stdexcept>\nstatic int thrown = (throw std::runtime_error("no way"), 0);'
    library = shop.build(shop.write("a.cpp", TALKATIVE + thrower))
    result = load_in_a_host(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so", library)
    assert sorted(output_of(result).split()) == ["constructor", "lives", "static", "~static"]
    assert result.stderr == "opwheel: a has registered nothing: no way\n"


def test_output_replaces_a_file_that_is_in_use(shop):
    output = shop.build(shop.write("a.cpp", ANSWER % 1), "-o", ".")
    assert output == shop.root / "liba.so"
    with output.open("rb") as in_use:
        before = output.read_bytes()
        assert shop.build(shop.write("a.cpp", ANSWER % 2), "-o", output) == output
        assert in_use.read() == before
    assert answer_of(output) == 2


def test_a_torch_later_than_every_pin_comes_through_pip(shop, tmp_path):
    core = shop.write("core.cpp", BUILD_OPTIONS % "2.99.1")
    output_of(run("c++", "-shared", "-fPIC", "-o", "core.so", core))
    parts = {"MAJOR": 2, "MINOR": 99, "PATCH": 1}
    files = {
        "torch/include/torch/headeronly/version.h": "".join(
            f"#define TORCH_VERSION_{part} {number}\n" for part, number in parts.items()
        ),
        "torch/include/ATen/Config.h": "#define AT_PARALLEL_NATIVE 1",
        "torch/lib/libc10.so": Path("core.so").read_bytes() + b"DeviceTypeNameB5cxx11",
        "torch/lib/libtorch_cpu.so": Path("core.so").read_bytes(),
        "torch-2.99.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.99.1",
        "torch-2.99.1.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any",
    }
    with zipfile.ZipFile(tmp_path / "torch-2.99.1-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    local = dict(PIP_NO_INDEX=1, PIP_FIND_LINKS=tmp_path, PIP_CONSTRAINT=None)
    check = "static_assert(TORCH_VERSION_MINOR == 99 && AT_PARALLEL_NATIVE);"
    source = shop.write("a.cpp", f"#include <torch/headeronly/version.h>\n{check}")
    assert shop.build(source, "--torch", "2.99", **local).is_file()
    assert "could not fetch torch==2.98.*" in failure_of(shop.try_build("--torch", "2.98", **local))

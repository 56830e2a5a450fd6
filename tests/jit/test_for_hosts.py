"""`opwheel build` with sources. Needs --host."""

import os
import re
import sys
from pathlib import Path

import pytest
import torch

from jit.workshop import ANSWER, answer_of, printed_by
from support.manual import run_script, write_blocks
from support.processes import failure_of, output_of, run

MODULE = """
#include <Python.h>
PyMODINIT_FUNC PyInit_a() { return PyModule_New("a"); }
"""
OP = """
#include <torch/csrc/stable/library.h>
STABLE_TORCH_LIBRARY(jit_host, m) { m.def("one() -> ()"); }
"""


def python_symbols(library):
    return re.findall(r" _?Py\w+", output_of(run("nm", "--dynamic", library)))


def test_the_manual_s_op_runs_in_python_and_in_the_cpp_host(shop, request):
    host = request.config.getoption("--host") or pytest.fail("pass --host, as `make test-jit` does")
    write_blocks("extensions.md", shop.root)
    using = shop.start("import use")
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
    assert answer_of(shop.build(shop.write("a.cpp", code))) == torch.get_num_threads()


def test_output_replaces_a_file_that_is_in_use(shop):
    output = shop.build(shop.write("a.cpp", ANSWER % 1), "-o", ".")
    assert output == shop.root / "liba.so"
    with output.open("rb") as in_use:
        before = output.read_bytes()
        assert shop.build(shop.write("a.cpp", ANSWER % 2), "-o", output) == output
        assert in_use.read() == before
    assert answer_of(output) == 2

"""Each kind of source, with torch's real headers. `make test-further` runs this on more torches."""

import copy
import pickle
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

import opwheel
from support import torchscript
from support.processes import output_of, run, run_python

from .workshop import SOURCES, Workshop

INLINE = """
#include <torch/library.h>
at::Tensor twice(at::Tensor x) {
  TORCH_CHECK_INDEX(x.numel() > 0, "x is empty");
  return 2 * x;
}
const char* greeting() { return GREETING; }
TORCH_LIBRARY(jit_inline, m) { m.def("doubled", twice); }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("kinds"))
    folder = shutil.copytree(SOURCES, shop.root / "sources")
    files = [folder / "library.cpp", folder / "absent.cu"]
    extensions = dict(
        library=opwheel.load_extension("my-library", files, ["-Ofast"], with_cuda=False),
        inline=opwheel.load_inline(
            "inline",
            INLINE,
            functions={"twice": 'Gives "2x".\nAlways.', "greeting": ""},
            extra_cflags=["-O0 -DGREETING='\"grüß dich\"'"],
        ),
        registered=opwheel.load_extension("registered", folder / "register_operators.cpp"),
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in shop.variables.items():
            patch.setenv(name, str(value))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda each: each.module, extensions.values()))
        yield SimpleNamespace(shop=shop, **extensions)


def test_torch_library(built):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    assert built.library.scale is torch.ops.jit_library.scale
    assert built.library.scale(x, x.detach()).tolist() == [1, 4]
    built.library.scale(x, 3.0).sum().backward()
    assert x.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="factor must not be zero"):
        built.library.scale(x, 0.0)


def test_custom_class(built):
    counter = built.library.Counter()
    assert [counter.next(), counter.next()] == [1, 2]


def test_register_operators(built):
    assert built.registered.add_one(41) == 42


def test_pybind11_beside_an_op(built):
    x = torch.tensor([1.0, 2.0])
    assert built.inline.twice(x).tolist() == built.inline.doubled(x).tolist() == [2, 4]
    assert built.inline.greeting() == "grüß dich"
    assert 'Gives "2x".\nAlways.' in built.inline.twice.__doc__
    with pytest.raises(IndexError, match="x is empty"):
        built.inline.twice(x[:0])


def test_each_extension_has_its_own_names_alone(built):
    assert dir(built.registered) == ["__file__", "add_one", "jit_registered"]
    with pytest.raises(AttributeError, match=r"no op 'scale'. It has: add_one, jit_registered"):
        _ = built.registered.scale


def test_a_name_in_two_namespaces(built):
    assert (built.library.jit_library.which(), built.library.jit_other.which()) == (1, 2)
    with pytest.raises(AttributeError, match=r"use \.jit_library\.which or \.jit_other\.which"):
        _ = built.library.which


def test_ofast_reaches_the_code_and_not_the_process(built):
    assert built.library.macros() == "my_library __OPTIMIZE__ __FAST_MATH__"
    assert sys.float_info.min / 2 > 0


@pytest.mark.parametrize("threads", [1, 2])
def test_parallel_for_runs_on_torch_s_threads(built, set_threads, threads):
    set_threads(threads)
    assert built.library.thread_numbers(1000).unique().tolist() == list(range(threads))


def test_an_op_library_needs_no_python_and_no_second_openmp(built):
    for extension in built.library, built.registered:
        needed = output_of(run("nm", "--dynamic", "--undefined-only", extension.__file__))
        assert not re.findall(r" _?Py\w+|\w*pybind\w*", needed)
        dynamic = output_of(run("readelf", "--dynamic", extension.__file__))
        assert not re.findall("python|omp", " ".join(re.findall("NEEDED.*", dynamic)))


def test_torchscript_sees_the_ops(built):
    library = built.library

    def triple(x):
        return library.scale(x, 3.0)

    scripted = torchscript.script(triple)
    assert "jit_library::scale" in str(scripted.graph)
    assert scripted(torch.ones(1)).item() == 3


def test_copies_and_other_processes_build_nothing(built):
    calls = built.shop.calls()
    assert copy.deepcopy(built.library).scale is built.library.scale
    code = f"""
        import pickle, subprocess, torch
        subprocess.Popen.__init__ = None
        library, inline = pickle.loads({pickle.dumps([built.library, built.inline])!r})
        print(inline.twice(library.scale(torch.ones(1), 3.0)).item(), sys.float_info.min / 2 > 0)
        """
    result = run_python(code)
    assert (output_of(result), result.stderr.count("opwheel:")) == ("6.0 True", 0)
    assert built.shop.calls() == calls


@pytest.mark.parametrize(
    "before, conflict",
    [
        ("held = define('DEF', 'jit_library', '')", "the namespace jit_library"),
        (
            "held = define('FRAGMENT', 'jit_other', ''); held.define('which() -> int')",
            "the op jit_other::which",
        ),
        ("torch.ops.load_library(COPY)", "the op jit_library::macros"),
        ("torch.ops.load_library(SAME)", None),
    ],
)
def test_names_that_are_taken_abort_nothing(built, tmp_path, before, conflict):
    code = f"""
        import pickle, torch, opwheel
        define = torch._C._dispatch_library
        SAME, COPY = {built.library.__file__!r}, {shutil.copy(built.library.__file__, tmp_path)!r}
        {before}
        try:
            print(pickle.loads({pickle.dumps(built.library)!r}).scale(torch.ones(1), 2.0).item())
        except opwheel.OpwheelError as error:
            print(error)
        """
    expected = (
        f"Cannot load my-library: this process already has {conflict}," if conflict else "2.0"
    )
    assert output_of(run_python(code)).startswith(expected)

"""load_extension and load_inline: their arguments, and what a load does to the process."""

import ctypes
import pickle
import re
from pathlib import Path

import pytest
import torch

import opwheel
from support.processes import output_of, run, run_python

from .workshop import ANSWER, answer_of

MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "other_name", nullptr, -1};
PyMODINIT_FUNC PyInit_other_name() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", %d);
  PyModule_AddIntConstant(module, "module", 7);
  return module;
}
"""
STABLE_OP = """
#include <torch/csrc/stable/library.h>
STABLE_TORCH_LIBRARY(%s, m) { m.def("%s"); }
"""


def inline(code, name="inline", **options):
    return opwheel.load_inline(name, code, no_implicit_headers=True, **options)


def test_nothing_happens_before_first_use(shop):
    code = """
        import copy, inspect, pickle, opwheel
        made = [opwheel.load_extension("a", "absent.cpp", build_directory="here")]
        made.append(opwheel.load_inline("b", "no C++"))
        for each in made:
            pickle.dumps(copy.deepcopy(each)), inspect.unwrap(each)
            assert not hasattr(each, "_repr_html_")
        print(*made, "torch" in sys.modules)
        """
    assert output_of(run_python(code)) == (
        "<opwheel extension 'a' (not loaded yet)> <opwheel extension 'b' (not loaded yet)> False"
    )
    assert [path.name for path in shop.root.iterdir()] == ["tools"]
    assert shop.calls() == []


def test_torchdrug_s_arguments(shop, monkeypatch, capfd):
    shop.write(
        "a.cpp", '#include "one.h"\n#include <two.h>\n' + ANSWER % "ONE + TWO + THREE + four()"
    )
    shop.write("first one/one.h", '#define ONE 1\nextern "C" int four();')
    shop.write("second one/two.h", "#define TWO 20")
    shop.write("four.cpp", 'extern "C" int four() { return 4000; }')
    output_of(run("c++", "-fPIC", "-c", "four.cpp"))
    extension = opwheel.load_extension(
        "a",
        [Path("a.cpp"), "a.cpp"],
        ["-DTHREE=300 -Wall", "-Isecond one"],
        ["-O2"],
        extra_ldflags=["four.o"],
        extra_include_paths=["first one"],
        build_directory="my builds",
        verbose=True,
        with_cuda=False,
        is_python_module=False,
        is_standalone=False,
        keep_intermediates=True,
    )
    monkeypatch.chdir("/")
    library = Path(extension.__file__)
    assert answer_of(library) == 4321
    assert library.is_relative_to(shop.root / "my builds")
    assert list(library.parent.glob("*.o"))
    assert not shop.cache.exists()
    assert "-DTHREE=300" in capfd.readouterr().err
    assert extension.module is extension


@pytest.mark.parametrize(
    "arguments, options, error, message",
    [
        (("", "a.cpp"), {}, ValueError, "name must be a string that is not empty, got ''"),
        (("a", []), {}, ValueError, "a has no sources"),
        (("a", [3]), {}, TypeError, "sources must be a string, a path or a list of them, got 3"),
        (("a", "a.cpp", ["-DX='"]), {}, ValueError, 'extra_cflags has "-DX=\'", which cannot be'),
        (("a", "a.cpp", ["-I"]), {}, ValueError, "extra_cflags has '-I' with no path after it"),
        (("a", "a.cpp"), dict(cflags=[]), TypeError, "unexpected keyword argument 'cflags'"),
        (("a", "a.cpp"), dict(is_standalone=True), ValueError, "is_standalone=True is not supp"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=f"^load_extension.*{re.escape(message)}"):
        opwheel.load_extension(*arguments, **options)


def test_a_pickle_from_the_first_release_opens(shop):
    extension = pickle.loads(Path(__file__).with_name("extension_of_0_1.pickle").read_bytes())
    assert answer_of(extension.__file__) == 7


def test_default_flags(shop):
    code = """
        #if __OPTIMIZE__ && _OPENMP && AT_PARALLEL_OPENMP && !__FAST_MATH__
        extern "C" int answer() { return 1; }
        #endif
        """
    assert torch.backends.openmp.is_available()
    assert answer_of(inline(code).__file__) == 1


def test_a_module_can_be_edited_and_loaded_again(shop):
    first, second = inline(MODULE % 1), inline(MODULE % 2)
    assert (first.value, second.value, inline(MODULE % 1).value) == (1, 2, 1)
    assert first.module == 7
    assert shop.compiles() == 2


def test_an_edited_op_is_refused_and_the_first_stays(shop):
    first = inline(STABLE_OP % ("jit_edited", "one() -> ()"))
    assert first.one is torch.ops.jit_edited.one
    with pytest.raises(opwheel.OpwheelError, match="already has the namespace jit_edited"):
        _ = inline(STABLE_OP % ("jit_edited", "two() -> ()")).two
    assert (
        inline(STABLE_OP % ("jit_edited", "one() -> ()"), build_directory="other").one is first.one
    )


def test_a_bad_schema_is_an_error_and_not_an_abort(shop):
    # The error is not to blame an earlier build.
    assert inline(STABLE_OP % ("jit_earlier", "one() -> ()")).one is torch.ops.jit_earlier.one
    code = '#include <torch/library.h>\nTORCH_LIBRARY(bad, m) { m.def("one(Tensr x -> ()"); }'
    with pytest.raises(opwheel.OpwheelError, match=r"(?s)Cannot load inline: .*Tensr"):
        _ = inline(code, extra_cflags="-O0").one


def test_an_initialiser_that_crashes_does_so_in_the_child(shop):
    with pytest.raises(opwheel.OpwheelError, match="loading the library ends the process"):
        _ = inline("#include <cstdlib>\nstatic int crashed = (std::abort(), 0);").module


def test_a_kernel_that_does_not_fit_an_op_from_python_aborts_nothing(shop):
    source = """
        #include <torch/library.h>
        TORCH_LIBRARY(beside, m) { m.def("one() -> ()"); }
        int64_t twice(int64_t x) { return 2 * x; }
        TORCH_LIBRARY_IMPL(from_python, CompositeExplicitAutograd, m) { m.impl("twice", twice); }
        """
    code = f"""
        import os, torch, opwheel
        defined = torch.library.Library("from_python", "DEF")
        defined.define(os.environ["SCHEMA"])
        options = dict(no_implicit_headers=True, extra_cflags="-O0")
        extension = opwheel.load_inline("a", {source!r}, **options)
        for _ in range(2):
            try:
                print(extension.module and torch.ops.from_python.twice(4), end=" ")
            except opwheel.OpwheelError as error:
                print("from_python::twice(str x) -> str" in str(error), end=" ")
        print(hasattr(torch.ops.beside, "one"))
        """
    # First as it is built, and last from the cache, when no child tries it.
    fitting, wrong = "twice(int x) -> int", "twice(str x) -> str"
    printed = [output_of(run_python(code, SCHEMA=each)) for each in (wrong, fitting, wrong)]
    assert printed == ["True True False", "8 8 True", "True True False"]
    assert shop.compiles() == 1


def test_a_namespace_with_no_op_cannot_be_opened_twice_either(shop):
    code = "#include <torch/csrc/stable/library.h>\nSTABLE_TORCH_LIBRARY(jit_empty, m) {}"
    assert dir(inline(code)) == ["__file__"]
    with pytest.raises(opwheel.OpwheelError, match="already has the namespace jit_empty"):
        _ = inline(code + " // edited").module


def test_a_library_that_needs_one_loaded_before(shop):
    code = """
        #include <torch/csrc/inductor/aoti_torch/c/shim.h>
        #include <cstdlib>
        static int checked = [] {
          uint64_t stack[1];
          if (aoti_torch_call_dispatcher("opwheel::cuda_version", "", stack) != 0) std::abort();
          return 0;
        }();
        """
    assert inline(code + STABLE_OP % ("jit_needy", "one() -> ()")).one is torch.ops.jit_needy.one


def test_a_missing_symbol_fails_the_load_and_not_the_call(shop):
    with pytest.raises(
        opwheel.OpwheelError, match=r"Cannot load lacking: .*undefined symbol: gone"
    ):
        _ = inline('extern "C" int gone();\n' + ANSWER % "gone()", "lacking").module


def test_the_float_mode_survives_an_initialiser_that_changes_it(shop):
    meddling = """
        #include <cfenv>
        #include <xmmintrin.h>
        static int set = (std::fesetround(FE_UPWARD), _mm_setcsr(_mm_getcsr() | 0x8040), 0);
        """
    code = f"""
        import ctypes, opwheel, shutil
        def mode():
            one, tiny = 1.0, 1e-30
            print(sys.float_info.min / 2 > 0, one + tiny == one)
        file = opwheel.load_inline("a", {meddling!r}, no_implicit_headers=True).__file__
        mode()
        ctypes.CDLL(shutil.copy(file, "./copy.so"))
        mode()
        """
    assert output_of(run_python(code)).splitlines() == ["True True", "False False"]


@pytest.mark.parametrize("where", ["flags", "CXX", "a wrapper"])
def test_a_host_s_float_mode_survives_ofast(shop, where):
    """A host only calls dlopen, so the file itself must be harmless."""
    source, fast = shop.write("a.cpp", ANSWER % 1), "-Ofast -ffast-math"
    flags = fast if where == "flags" else "-g"
    wrapper = shop.write("wrapper", f'#!/bin/sh\nexec c++ {fast} "$@"')
    wrapper.chmod(0o755)
    compiler = {"flags": "c++", "CXX": f"c++ {fast}", "a wrapper": wrapper}[where]
    library = shop.build(source, f"--cflags={flags}", f"--ldflags={flags}", CXX=compiler)
    code = f"import ctypes, torch; ctypes.CDLL({str(library)!r}); print(sys.float_info.min / 2 > 0)"
    assert output_of(run_python(code)) == "True"


@pytest.mark.parametrize("compiler, flag", [("clang++", "-O3"), ("g++", "-flto"), ("g++", "-O0")])
def test_a_module_is_found_whatever_the_compiler_makes_of_it(shop, monkeypatch, compiler, flag):
    monkeypatch.setenv("CXX", compiler)
    assert inline(MODULE % 5, extra_cflags=flag).value == 5


def test_a_library_that_links_another_has_only_its_own_ops(shop):
    ours = opwheel.library_path()
    linked = [ours, f"-Wl,-rpath,{ours.parent}"]
    code = 'extern "C" const char* opwheel_cpu();\n' + ANSWER % "*opwheel_cpu()"
    extension = inline(code + STABLE_OP % ("jit_linked", "one() -> ()"), extra_ldflags=linked)
    assert dir(extension) == ["__file__", "jit_linked", "one"]


def test_an_edited_op_is_refused_when_its_module_fails(shop):
    op = STABLE_OP % ("jit_failing", "one() -> ()")
    assert inline(op + MODULE % 1).value == 1
    failing = MODULE.replace("return module", 'return PyImport_ImportModule("mistyped")') % 1
    with pytest.raises(opwheel.OpwheelError, match="already has the op jit_failing::one"):
        _ = inline(op + failing, name="another").module


def test_an_edited_op_is_refused_when_only_this_process_can_load_it(shop):
    shop.write("dep.cpp", 'extern "C" int dep() { return 3; }')
    output_of(run("c++", "-shared", "-Wl,-soname,libdep.so", "-o", "libdep.so", "dep.cpp"))
    ctypes.CDLL("./libdep.so")
    code = 'extern "C" int dep();\n' + ANSWER % "dep()" + STABLE_OP % ("jit_dep", "one() -> ()")
    assert inline(code, "dep", extra_ldflags="-L. -ldep").one is torch.ops.jit_dep.one
    with pytest.raises(opwheel.OpwheelError, match="already has the op jit_dep::one"):
        _ = inline(code + "// edited", "dep", extra_ldflags="-L. -ldep").one

"""What loading does to a fresh process."""

import shutil
import textwrap
from pathlib import Path

import pytest
import torch

import opwheel
from support.processes import UPSTREAM_PACKAGES, output_of, run_python

DEFINED = """
def defined():
    names = "opwheel::nms torch_scatter::gather_coo torch_sparse::ind2ptr torchvision::nms".split()
    print(*[name.split("::")[0] for name in names if torch._C._jit_get_schemas_for_operator(name)])
"""

GRADIENT = """
src = torch.tensor([1.0, 5, 2], requires_grad=True)
torch.ops.torch_scatter.scatter_max(src, torch.tensor([0, 0, 1]), 0, None, None)[0].sum().backward()
print(src.grad.tolist())
"""

TOTAL = """
src, index = torch.ones(100_000, 8), torch.arange(100_000) % 1000
total = lambda _: int(opwheel.ops.scatter_sum(src, index, 0).sum())
"""


def lines_of(*parts, **options):
    code = "import torch, opwheel\n" + "\n".join(map(textwrap.dedent, (DEFINED, *parts)))
    return output_of(run_python(code, **options)).splitlines()


def test_import_is_light():
    assert output_of(run_python("import opwheel; print('torch' in sys.modules)")) == "False"


def test_ops_come_first_and_aliases_with_load():
    lines = lines_of(
        """
        import os
        opwheel.library_path(); defined()
        opwheel.ops; defined()
        opwheel.load(); opwheel.load(); defined()
        print("OPWHEEL_ALIASES" in os.environ, sys.float_info.min / 2 > 0)
        """
    )
    assert lines == ["opwheel", "opwheel torch_scatter torch_sparse torchvision", "False True"]


def test_load_from_many_threads():
    race = """
        import importlib
        from concurrent.futures import ThreadPoolExecutor
        jobs = [opwheel.load, lambda: importlib.import_module("opwheel.ops")] * 4
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda job: job(), jobs))
        """
    assert lines_of(race, GRADIENT) == ["[0.0, 1.0, 1.0]"]


def test_variable_chooses_the_aliases():
    code = """
        import os
        opwheel.ops; defined()
        chosen, os.environ["OPWHEEL_ALIASES"] = os.environ["OPWHEEL_ALIASES"], "torch_vision"
        try:
            opwheel.load()
        except opwheel.OpwheelError as error:
            print(error)
        os.environ["OPWHEEL_ALIASES"] = chosen
        opwheel.load(); defined()
        """
    before, error, after = lines_of(code, OPWHEEL_ALIASES="torchvision, torch_sparse")
    assert (before, after) == ("opwheel", "opwheel torch_sparse torchvision")
    assert error.startswith("OPWHEEL_ALIASES names 'torch_vision', but the choices are all, none,")


@pytest.mark.parametrize(
    "aliases, expected", [(None, "opwheel"), ("torch_sparse", "opwheel torch_sparse")]
)
def test_library_alone_leaves_upstream_names_free_in_python(aliases, expected):
    code = "torch.ops.load_library(str(opwheel.library_path())); defined()"
    assert lines_of(code, OPWHEEL_ALIASES=aliases) == [expected]


@pytest.mark.parametrize("op", ["opwheel", "torch_scatter"])
def test_library_alone_drops_no_gradient(op):
    code = f"""
        from torch.autograd import forward_ad
        torch.ops.load_library(str(opwheel.library_path()))
        x, index = torch.ones(1, requires_grad=True), torch.tensor([0])

        def gradient(op):
            loss = x.sum() + 10 * op.scatter_sum(x, index, 0, None, None).sum()
            return torch.autograd.grad(loss, x)[0].item()

        def tangent(op):
            with forward_ad.dual_level():
                result = op.scatter_sum(forward_ad.make_dual(x.detach(), torch.ones(1) * 3), index)
                return forward_ad.unpack_dual(result).tangent.item()

        for derivative, op in (gradient, torch.ops.{op}), (tangent, torch.ops.opwheel):
            try:
                print(derivative(op))
            except RuntimeError as error:
                print(str(error).splitlines()[0])
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                assert torch.ops.{op}.scatter_sum(x, index, 0, None, None).item() == 1
        opwheel.load()
        print(gradient(torch.ops.opwheel))
        """
    alone, tangent, after_load = lines_of(code, OPWHEEL_ALIASES="all")
    if "stable" in opwheel.library_path().name:
        assert alone.startswith("opwheel::scatter_sum: src requires a gradient, and the stable")
        assert "turn grad mode off, or load a pinned library" in alone
        assert "src has a tangent, and the stable library does no forward-mode" in tangent
    else:
        assert (alone, tangent) == ("11.0", "3.0")
    assert after_load == "11.0"


def test_library_alone_says_that_a_derivative_needs_python():
    code = """
        from torch.autograd import forward_ad
        torch.ops.load_library(str(opwheel.library_path()))
        boxes = torch.tensor([[0.0, 0, 1, 1]])
        try:
            with forward_ad.dual_level():
                torch.ops.opwheel.box_iou(forward_ad.make_dual(boxes, boxes + 1), boxes)
        except RuntimeError as error:
            print(str(error).splitlines()[0])
        """
    (message,) = lines_of(code)
    assert message.startswith("opwheel::box_iou: ") and "Python" in message


@pytest.mark.only_on("linux")
def test_an_inherited_preload_leaves_upstream_names_free():
    folder = Path(torch.__file__).with_name("lib")
    preload = dict(LD_PRELOAD=opwheel.library_path(), LD_LIBRARY_PATH=folder)
    lines = lines_of("defined(); opwheel.load()", GRADIENT, **preload)
    assert lines == ["opwheel", "[0.0, 1.0, 1.0]"]


def test_second_copy_registers_nothing(tmp_path):
    first, last = (
        shutil.copy(opwheel.library_path(), tmp_path / name) for name in ("a.so", "b.so")
    )
    code = f"""
        import ctypes
        print(ctypes.CDLL({str(first)!r}).opwheel_load_status())
        opwheel.load()
        print(ctypes.CDLL({str(last)!r}).opwheel_load_status())
        """
    assert lines_of(code, GRADIENT) == ["0", "3", "[0.0, 1.0, 1.0]"]


def test_broken_upstream_package_is_passed_over(tmp_path):
    (tmp_path / "torch_scatter.py").write_text("print('tried'); raise OSError('undefined symbol')")
    options = dict(hidden=list(set(UPSTREAM_PACKAGES) - {"torch_scatter"}), PYTHONPATH=tmp_path)
    assert lines_of("opwheel.load()", GRADIENT, **options) == ["tried", "[0.0, 1.0, 1.0]"]


def test_a_package_that_comes_after_load_is_refused_and_does_not_abort(tmp_path):
    (tmp_path / "torch_scatter.py").write_text("import os; os.abort()")
    code = f"""
        import importlib.util
        opwheel.load()
        del sys.modules["torch_scatter"]
        sys.path.insert(0, {str(tmp_path)!r})
        print(importlib.util.find_spec("torch_scatter").origin)
        try:
            import torch_scatter
        except ImportError as error:
            print(error)
        """
    origin, error = lines_of(code)
    assert origin == str(tmp_path / "torch_scatter.py")
    assert error.startswith("torch_scatter was not installed when opwheel.load() took its op names")


def detectron2_with(folder, native):
    """Its package defines no op, and goes on without its native module."""
    (folder / "detectron2").mkdir()
    (folder / "detectron2/__init__.py").touch()
    (folder / "detectron2/_C.py").write_text(native)
    return f"""
        del sys.modules["detectron2"]
        sys.path.insert(0, {str(folder)!r})
        """


def test_load_imports_the_module_that_has_detectron2_s_ops(tmp_path):
    found = detectron2_with(tmp_path, "print(__name__)")
    assert lines_of(found, "opwheel.load()") == ["detectron2._C"]


def test_a_clone_in_the_working_folder_can_still_be_imported(tmp_path):
    (clone := tmp_path / "detectron2").mkdir()
    beside = f"sys.modules.pop('detectron2'); sys.path.insert(0, {str(tmp_path)!r})"
    detectron2_with(clone, "")
    within = f"sys.path.insert(0, {str(clone)!r}); import detectron2; print(detectron2.__file__)"
    assert lines_of(beside, "opwheel.load()", within) == [str(clone / "detectron2/__init__.py")]


def test_a_late_detectron2_loses_only_that_module(tmp_path):
    code = """
        import detectron2
        try:
            from detectron2 import _C
        except ImportError as error:
            print(error)
        """
    (error,) = lines_of("opwheel.load()", detectron2_with(tmp_path, "import os; os.abort()"), code)
    assert error.startswith("detectron2 was not installed when opwheel.load() took its op names")


def test_ops_run_on_many_threads():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            print(*set(pool.map(total, range(40))))
        """
    assert lines_of(TOTAL, code) == ["800000"]

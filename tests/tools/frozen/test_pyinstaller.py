"""One app, frozen with no flag. It runs the script that it is given, so that it is frozen once."""

import shutil
import sys
import textwrap

import pytest

from support import drop_ins
from support.processes import output_of, run

APP = """
import sys
import torch
from opwheel import ops

if len(sys.argv) == 1:
    boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]])
    print(ops.nms(boxes, torch.tensor([0.5, 0.9, 0.1]), 0.5).tolist())
elif sys.argv[1] == "never":
    import torch_sparse
else:
    import runpy
    runpy.run_path(sys.argv[1])
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    (folder / "app.py").write_text(APP)
    site = drop_ins.unpacked(folder / "site", ["torch_sparse"])
    variables = dict(PYTHONPATH=site, PYINSTALLER_CONFIG_DIR=folder / "config")
    output_of(run(sys.executable, "-m", "PyInstaller", "app.py", cwd=folder, **variables))
    shutil.rmtree(site)
    yield folder / "dist/app/app"
    # With torch's CUDA libraries it takes gigabytes.
    shutil.rmtree(folder)


@pytest.fixture
def inside(app, tmp_path):
    def printed(code):
        (tmp_path / "script.py").write_text("import torch, opwheel\n" + textwrap.dedent(code))
        return output_of(run(app, tmp_path / "script.py", OPWHEEL_CACHE=tmp_path / "cache"))

    return printed


def test_the_app_runs_an_op(app):
    assert output_of(run(app)) == "[1, 2]"


def test_it_takes_its_own_libraries(app, inside):
    code = "from opwheel import onnx; print(opwheel.library_path(), onnx.library_path())"
    assert [each.startswith(str(app.parent)) for each in inside(code).split()] == [True, True]


def test_it_scripts_and_differentiates(inside):
    code = """
        scatter_sum = torch.jit.script(opwheel.ops.scatter_sum)
        x = torch.ones(3, requires_grad=True)
        scatter_sum(x, torch.tensor([0, 1, 1])).square().sum().backward()
        print(x.grad.tolist())
    """
    assert inside(code) == "[2.0, 4.0, 4.0]"


@pytest.mark.parametrize("first", ["import torch_sparse", "opwheel.load()"])
def test_it_has_the_drop_in_that_it_imports_and_every_stand_in(inside, first):
    code = f"""
        {first}
        from torch_sparse.tensor import SparseTensor
        print(SparseTensor.eye(3).to_scipy().nnz, *opwheel.compat.install())
        from torch_scatter import scatter_max
        print(scatter_max(torch.tensor([1, 3, 2]), torch.tensor([0, 0, 1]))[0].tolist())
    """
    assert inside(code) == "3 torch_scatter torch_cluster torch_spline_conv pyg_lib\n[3, 2]"


def test_it_has_the_pinned_library_for_torchtexts_classes(inside):
    code = """
        from opwheel._library.choice import choose_for_classes
        print(choose_for_classes().library.binding)
    """
    assert inside(code) == "pinned"


def test_it_refuses_to_build(inside):
    code = """
        try:
            opwheel.load_inline("mine", "int one() { return 1; }", functions=["one"]).one()
        except opwheel.OpwheelError as error:
            print(error)
    """
    assert inside(code).startswith("Cannot build mine in a frozen app.")

"""opwheel.load_model. tests/stored has more files, and tests/python/compile a package."""

import re
import zipfile

import pytest
import torch

import opwheel
from opwheel._torch.fakes import supports_compilers
from support import torchscript
from support.graph_model import GraphModel, graph_inputs
from support.paths import ROOT
from support.processes import output_of, run_python


@pytest.fixture
def saved(tmp_path):
    torchscript.save(torchscript.script(GraphModel()), str(tmp_path / "a model.bin"))
    return tmp_path / "a model.bin"


def test_the_readme_s_first_example(saved):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    code += f"graph = str(opwheel.load_model({str(saved)!r}).graph)\n"
    code += "print(largest.tolist(), where.tolist(), 'torch_sparse::spmm_sum' in graph)"
    assert output_of(run_python(code)) == "[5.0, 2.0] [1, 2] True"


def test_a_path_or_a_string_with_any_suffix(saved):
    inputs = graph_inputs()
    for model in opwheel.load_model(saved), opwheel.load_model(str(saved), device="cpu"):
        torch.testing.assert_close(model(*inputs), GraphModel()(*inputs))


def test_what_is_no_model_gets_its_cause(tmp_path):
    path = tmp_path / "model.pt"
    with pytest.raises(opwheel.OpwheelError, match="cannot be read"):
        opwheel.load_model(path)
    torch.save(torch.nn.Linear(2, 2).state_dict(), path)
    with pytest.raises(opwheel.OpwheelError, match="is a state dict"):
        opwheel.load_model(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("inner.pt", "")
    with pytest.raises(opwheel.OpwheelError, match=r"Unpack it, and name 'inner\.pt'"):
        opwheel.load_model(path)


def test_a_pt2_file_goes_to_a_device_or_names_the_torch_that_it_needs():
    path = ROOT / "tests/stored/format1/exported.pt2"
    if supports_compilers():
        assert callable(opwheel.load_model(path, "cpu"))
    else:
        with pytest.raises(opwheel.OpwheelError, match=r"needs torch 2\.10 or later"):
            opwheel.load_model(path)

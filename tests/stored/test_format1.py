"""What users stored with the first release opens whole, and gives its values."""

import inspect
import zipfile
from pathlib import Path

import numpy
import pytest
import torch

import opwheel
from opwheel import ops
from stored.store import apply_layers, gradients

FOLDER = Path(__file__).with_name("format1")


def stored(key):
    with numpy.load(FOLDER / "values.npz") as arrays:
        count = sum(name.startswith(f"{key}.") for name in arrays)
        return [torch.from_numpy(arrays[f"{key}.{i}"]) for i in range(count)]


@pytest.mark.parametrize(
    "name", ["scripted.pt", "traced.pt", pytest.param("exported.pt2", marks=pytest.mark.compilers)]
)
def test_a_model_gives_its_values_and_gradients(name):
    model = opwheel.load_model(FOLDER / name)
    torch.testing.assert_close(list(model(stored("inputs"))), stored("results"))
    torch.testing.assert_close(gradients(model, stored("inputs")), stored("gradients"))


@pytest.mark.compilers
def test_an_exported_backward_pass():
    model = opwheel.load_model(FOLDER / "gradients.pt2")
    torch.testing.assert_close(list(model(stored("inputs"))), stored("gradients"))


def test_pickled_layers():
    takes_code = "weights_only" in inspect.signature(torch.load).parameters
    layers = torch.load(FOLDER / "layers.pt", **(dict(weights_only=False) if takes_code else {}))
    ours = {ops.DeformConv2d, ops.PSRoIAlign, ops.PSRoIPool, ops.RoIAlign, ops.RoIPool}
    assert {type(layer) for layer in layers.values()} == ours
    results = apply_layers(layers, *stored("layer_inputs"))
    torch.testing.assert_close(results, stored("layer_results"))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pt*")), ids=lambda path: path.name)
def test_no_file_holds_a_path(path):
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"opwheel" in content and b"site-packages" not in content and b'.py"' not in content

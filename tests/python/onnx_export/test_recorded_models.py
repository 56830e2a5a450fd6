"""TorchScript files that were made with the upstream packages. Needs --models."""

from pathlib import Path

import onnxruntime
import pytest
import torch

import opwheel.onnx
from support import torchscript
from support.onnx_nodes import open_session
from tools.check_models_in_host import recorded_tensors


@pytest.fixture
def folder(request):
    return Path((request.config.getoption("--models") or pytest.fail("pass --models"))[0])


def other_graph(x, edges):
    """Traced files have their count of nodes built in."""
    cells = torch.randperm(len(x) ** 2)[:333]
    return torch.randn_like(x), torch.stack([cells // len(x), cells % len(x)])


OTHER_INPUTS = {
    "deform_script": lambda image: [torch.randn(3, image.size(1), 9, 14)],
    "gcn_trace": other_graph,
    "pointnet2_script": lambda *_: [torch.rand(300, 3), torch.randint(3, (300,)).sort().values],
    "sage_trace": other_graph,
    "scatter_script": lambda *inputs: [x.flip(0) if x.is_floating_point() else x for x in inputs],
    "spline_script": lambda x, _, pseudo: [x[:20], torch.randint(20, (2, 70)), pseudo[-70:]],
    "spmm_trace": other_graph,
}


@pytest.mark.parametrize("native", [False, True], ids=["standard", "native"])
@pytest.mark.parametrize("name", OTHER_INPUTS)
def test_converts_and_matches(folder, name, native, tmp_path):
    model, file = folder / f"{name}.pt", tmp_path / "model.onnx"
    inputs = recorded_tensors(model, "in")
    axes = {f"in{i}": {d: f"in{i}_{d}" for d in range(x.dim())} for i, x in enumerate(inputs)}
    options = dict(input_names=list(axes), dynamic_axes=axes, native=native)
    opwheel.onnx.export(model, tuple(inputs), file, **options)

    session = open_session(file) if native else onnxruntime.InferenceSession(file)
    arrays = session.run(None, dict(zip(axes, (x.numpy() for x in inputs))))
    actual, expected = list(map(torch.from_numpy, arrays)), recorded_tensors(model, "out")
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    opwheel.onnx.verify(model, OTHER_INPUTS[name](*inputs), file)


def test_the_exporter_refuses_a_scripted_detector_before_it_reaches_an_op(folder, tmp_path):
    model = folder / "mask_rcnn_script.pt"
    arguments = (recorded_tensors(model, "in"),), str(tmp_path / "model.onnx")
    with pytest.raises(RuntimeError, match=r"Unknown type .*BoxCoder .* in handling model params"):
        torch.onnx.export(torchscript.load(str(model)), *arguments, dynamo=False)

"""A file of each released version of our domain opens, and gives its values."""

import numpy
import onnx
import pytest
import torch

from support.onnx_nodes import open_session
from support.paths import ROOT


@pytest.mark.completeness
@pytest.mark.parametrize("version", [1])
def test_a_stored_model(version):
    folder = ROOT / f"tests/stored/onnx{version}"
    model = onnx.load(folder / "model.onnx")
    assert {x.domain: x.version for x in model.opset_import}["org.opwheel"] == version
    assert len({node.op_type for node in model.graph.node if node.domain}) > 80
    assert b'.py"' not in model.SerializeToString()
    session, values = open_session(model), dict(numpy.load(folder / "values.npz"))
    results = session.run(None, {each.name: values[each.name] for each in session.get_inputs()})
    for declared, result in zip(session.get_outputs(), results):
        expected = values[declared.name]
        assert (result.dtype, result.ndim) == (expected.dtype, expected.ndim), declared.name
        if declared.name.startswith("exact"):
            torch.testing.assert_close(result, expected, equal_nan=True, msg=declared.name)

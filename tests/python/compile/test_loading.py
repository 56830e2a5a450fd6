"""torch.compile in a new process, with opwheel loaded in each ordinary place."""

import pytest

from support.processes import output_of, run_python

SCRIPT = """
import opwheel
import torch

{before}

@torch.compile(backend="aot_eager", fullgraph={whole}, dynamic=True)
def model(x, index):
    {inside}
    return {call}(x * 2, index, 0, None, 2)

{after}
x = torch.ones(3, requires_grad=True)
result = model(x, torch.tensor([0, 1, 1]))
result.sum().backward()
print(result.tolist(), x.grad.tolist())
"""
PLACES = {
    "attribute": dict(call="opwheel.ops.scatter_sum"),
    "import inside": dict(inside="from opwheel import ops", call="ops.scatter_sum"),
    "load after a compile": dict(
        before="torch.compile(torch.sin, backend='aot_eager')(torch.ones(2))",
        after="opwheel.load()",
        call="torch.ops.torch_scatter.scatter_sum",
    ),
    "load inside": dict(inside="opwheel.load()", call="torch.ops.pyg.scatter_sum", whole=False),
}


@pytest.mark.parametrize("place", PLACES)
def test_compiles(place):
    script = SCRIPT.format(**{**dict(before="", inside="", after="", whole=True), **PLACES[place]})
    assert output_of(run_python(script)) == "[2.0, 4.0] [2.0, 2.0, 2.0]"

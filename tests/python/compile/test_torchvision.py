"""torch.compile beside a real torchvision."""

import pytest

from support.paths import ROOT
from support.processes import output_of, run_python

SCRIPT = """
import sys
sys.path += {folders!r}
import torch
{imports}
from compile.compare import assert_compiles_once
from support.growing_inputs import boxes, image
from opwheel import ops

def detect(library, features, offset, weight, proposals, scores):
    features = library.deform_conv2d(features, offset, weight)
    kept = proposals[library.nms(proposals, scores, 0.3)].detach()
    return library.roi_align(features, torch.cat([kept[:, :1] * 0, kept], 1), 2, 0.5, 2)

def both(*inputs):
    return detect(ops, *inputs), detect(torchvision.ops, *inputs)

def inputs(n):
    return image(n), image(n, 2), torch.randn(4, 8, 1, 1), boxes(n), torch.rand(n)

torch.manual_seed(0)
with torch.profiler.profile() as profile:
    torch.compile(detect, backend="aot_eager", fullgraph=True)(torchvision.ops, *inputs(9))
    torch.compiler.reset()
print(any(event.name == "opwheel::roi_align" for event in profile.events()))
assert_compiles_once(both, inputs)
"""


@pytest.mark.parametrize(
    "imports",
    [
        "import torchvision, opwheel; opwheel.load()",
        "import opwheel.ops, torchvision",
        "import opwheel; opwheel.accelerate(); import torchvision",
    ],
)
def test_both_compile(imports):
    folders = [str(ROOT / "tests"), str(ROOT / "tests/python")]
    script = SCRIPT.format(folders=folders, imports=imports)
    assert output_of(run_python(script, hidden=[])) == str("accelerate" in imports)

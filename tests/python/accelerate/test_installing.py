"""When accelerate() acts, and on which releases. Each test has a process of its own."""

import json
import pkgutil
import shutil
import textwrap
from pathlib import Path

import pytest
import torch_geometric

import opwheel
from opwheel._accelerate.geometric import releases
from support.processes import output_of, run_python

# torch 2.16 cannot import PyTorch Geometric without these names.
START = """
import json, sys, torch, opwheel
from opwheel.compat._geometric import serve_geometric
serve_geometric()
"""
STEPS = dict(
    accelerate="opwheel.accelerate()",
    load="from torch_geometric import nn; from torch_geometric.utils import scatter",
    make="layer = nn.GATv2Conv(8, 8, 2); layer.explain = True; layer.explain = False",
)
REACHED = """
x, edges = torch.randn(500, 8), torch.randint(500, (2, 80_000))
with torch.autograd.profiler.profile() as profile:
    layer(x, edges)
    total = scatter(torch.ones(80_000, 8), edges[0]).sum().item()
ops = {x.name[9:] for x in profile.function_events if x.name.startswith("opwheel::")}
print(json.dumps([sorted(ops), total, opwheel.accelerated()]))
"""
ALL = ["edge_leaky_dot", "edge_softmax", "edge_sum", "scatter_sum"]


def after(order, **variables):
    code = "\n".join([START, *map(STEPS.get, order.split()), REACHED])
    return json.loads(output_of(run_python(code, **variables)))


@pytest.mark.completeness
def test_every_part_of_this_release_is_known():
    unknown = {x: releases.digest_of(x) for x in releases.TESTED if not releases.are_unchanged(x)}
    assert not unknown, "read how these changed, and then add their digests to releases.py"


def test_the_names_that_it_lists_are_real():
    names = [each for each in opwheel.accelerated() if each.startswith("torch_geometric")]
    assert {"torch_geometric.utils.scatter", "torch_geometric.utils.softmax"} < set(names)
    assert all(callable(pkgutil.resolve_name(name)) for name in names)


@pytest.mark.parametrize(
    "order", ["accelerate load make", "load accelerate make accelerate", "load make accelerate"]
)
def test_before_or_after_the_import_and_the_model(order):
    assert after(order)[:2] == [ALL, 640_000]


def test_it_imports_no_library():
    code = """
        import importlib.util, sys, opwheel
        opwheel.accelerate()
        assert importlib.util.find_spec("torch_geometric").origin
        print("torch_geometric" in sys.modules, opwheel.accelerated())
        """
    assert output_of(run_python(code)) == "False []"


@pytest.mark.parametrize(
    "file, old, new, ops, total",
    [
        ("utils/_scatter.py", "    if reduce == 'any':", "    src = 2 * src\n{}", [], 1_280_000),
        ("utils/_scatter.py", "    if reduce == 'any':", "    # A remark.\n\n{}", ALL, 640_000),
        ("nn/conv/gatv2_conv.py", "x = x_i + x_j", "{} + 1", ["_gather", *ALL[1:]], 640_000),
        (
            "nn/conv/collect.jinja",
            "index = edge_index_i",
            "{} + 0",
            ["_gather", *ALL[1::2]],
            640_000,
        ),
    ],
)
def test_a_release_that_has_changed_keeps_that_part(file, old, new, ops, total, tmp_path):
    folder = tmp_path / "torch_geometric"
    shutil.copytree(Path(torch_geometric.__file__).parent, folder)
    lines = (folder / file).read_text().split("\n")
    at = next(i for i, line in enumerate(lines) if line.endswith(old))
    margin = lines[at].removesuffix(old)
    lines[at] = textwrap.indent(new.format(old), margin)
    (folder / file).write_text("\n".join(lines))
    reached, found, listed = after("accelerate load make", PYTHONPATH=tmp_path)
    assert (set(reached), found) == ({*ops, *["_gather"] * (not ops)}, total)
    assert ("torch_geometric.utils.scatter" in listed) == bool(ops)

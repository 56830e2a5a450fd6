"""Seeded random calls, on opwheel here and on the upstream packages in a process of their own.

Needs --oracle.
"""

import random

import pytest
import torch

from opwheel import ops
from opwheel._torch.loader import load_ops
from support.old_calls import OLD_CALLS
from support.processes import UPSTREAM_PACKAGES

from . import oracle
from .draws import DRAW_BY_OP, SUBJECTS, draw

DRAWS = 60


@pytest.fixture(scope="module")
def ask_upstream(ask_oracle):
    return lambda calls: ask_oracle(calls, UPSTREAM_PACKAGES)


@pytest.fixture(scope="module")
def trials(ask_upstream):
    random.seed(0)
    torch.manual_seed(0)
    drawn = [(subject, *draw(subject)) for subject in SUBJECTS for _ in range(DRAWS)]
    return list(zip(drawn, ask_upstream([(name, arguments) for *_, name, arguments in drawn])))


@pytest.mark.parametrize("subject", SUBJECTS)
def test_values_and_gradients_match(subject, trials, isa):
    mine = [(trial, expected) for trial, expected in trials if trial[0] == subject]
    assert len(mine) == DRAWS
    for (_, function, _, arguments), expected in mine:
        torch.testing.assert_close(oracle.evaluate(function, arguments), expected)


def test_walks_have_upstream_s_distribution(ask_upstream):
    """Upstream's weights are node2vec's only without loops, and where p <= q and q >= 1."""
    row, col = (torch.rand(8, 8) + torch.eye(8) < 0.6).nonzero().unbind(1)
    calls = [[row, col, torch.tensor([0]), p, q] for p, q in [(1, 1), (0.2, 3), (2, 5)]]
    answers = ask_upstream(
        [("step_frequencies", ["torch_cluster.random_walk", *call]) for call in calls]
    )
    for call, (expected, _) in zip(calls, answers):
        # A frequency's standard error is below 0.0025.
        actual = oracle.step_frequencies("opwheel.ops.random_walk", *call)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0.015)


def test_layers_load_upstream_s_state_dicts(ask_upstream):
    image, rois = torch.randn(1, 4, 6, 6).double(), torch.tensor([[0, 1, 0, 9, 7]]).double()
    offset, mask = torch.randn(2, 1, 18, 3, 3).double()
    calls = [
        ("DeformConv2d", (4, 6, 3, 2, 1, 1, 2), image, offset, mask[:, :9]),
        ("DeformConv2d", (4, 6, 3, 2, 1, 1, 1, False), image, offset),
        ("RoIAlign", (2, 0.5, 2, True), image, rois),
        ("RoIPool", ((2, 3), 0.5), image, rois),
        ("PSRoIAlign", (2, 0.5, 2), image, rois),
        ("PSRoIPool", (2, 0.5), image, rois),
    ]
    answers = ask_upstream(
        [("layer_state", [f"torchvision.ops.{name}", *rest]) for name, *rest in calls]
    )
    for (name, settings, *inputs), ((state, expected), _) in zip(calls, answers):
        layer = getattr(ops, name)(*settings).double()
        layer.load_state_dict(state)
        torch.testing.assert_close(layer(*inputs), expected)


def upstream_function(name):
    if name == "radius_graph_periodic":
        return None
    if name.endswith("neighbor_sample") or name == "subgraph":
        return f"pyg_lib.sampler.{name}"
    if name == "metis":
        return "pyg_lib.partition.metis"
    if name.startswith("sampled_") or name == "segment_matmul":
        return f"pyg_lib.ops.{name}"
    if name.startswith(("scatter", "segment", "gather")):
        return f"torch_scatter.{name}"
    if name.startswith(("fps", "knn", "radius", "nearest", "random_walk")) or "cluster" in name:
        return f"torch_cluster.{name}"
    is_vision = any(word in name.lower() for word in ("box", "roi", "nms", "deform"))
    if is_vision and "rotated" not in name.lower() and name != "ms_deform_attn":
        return f"torchvision.ops.{name}"
    return f"pyg_lib.ops.{name}" if f"pyg::{name}" in DRAW_BY_OP else None


def test_python_signatures_match(ask_upstream):
    added = {"fps": [("count", "None")], "radius": [("ignore_same_index", "False")]}
    names = [name for name in ops.__all__ if upstream_function(name)]
    answers = ask_upstream([("parameters", [upstream_function(name)]) for name in names])
    for name, (expected, _) in zip(names, answers):
        assert oracle.parameters(f"opwheel.ops.{name}") == expected + added.get(name, []), name


def test_schemas_match(ask_upstream):
    """Of the names that these releases have. Their radius lacks the last argument."""
    others = (
        "detectron2::",
        "torchaudio::",
        "torch_sparse::spspmm_sum",
        "torchvision::box_iou_rotated",
        "torch_cluster::radius",
        "pyg::",
    )
    names = [alias["name"] for alias in load_ops().table["aliases"]]
    names = [name for name in names if not name.startswith((*others, *OLD_CALLS))]
    names += [name for name in DRAW_BY_OP if name.startswith("pyg::")]
    names += ["pyg::neighbor_sample", "pyg::subgraph"]
    for name, (expected, _) in zip(names, ask_upstream([("schema_types", [n]) for n in names])):
        assert oracle.schema_types(name) == expected, name

"""torch.compile and torch.export on every function and layer of opwheel.ops."""

import pytest
import torch
from torch import rand
from torch.utils._pytree import tree_flatten, tree_unflatten

from opwheel import ops
from support.function_calls import FUNCTIONS, all_calls_of
from support.growing_inputs import (
    boxes,
    clouds,
    columns,
    image,
    index,
    rois,
    rotated_rois,
    rows,
)

from .compare import SIZES, assert_compiles_once, assert_exports, floats_among, outcome


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("check", [assert_compiles_once, assert_exports])
def test_function(name, check):
    check(*all_calls_of(name))


LAYERS = {
    "DeformConv2d": (8, 4, 3, 1, 1),
    "PSRoIAlign": (2, 0.5, 2),
    "PSRoIPool": ((2, 1), 0.5),
    "RoIAlign": ([3, 2], 0.5, -1),
    "RoIAlignRotated": (2, 0.5, 2),
    "RoIPool": (2, 0.5),
}


@pytest.mark.parametrize("name", [name for name in ops.__all__ if not name.islower()])
def test_layer(name):
    second = dict(DeformConv2d=lambda n: image(n, 18), RoIAlignRotated=rotated_rois).get(name, rois)
    assert_compiles_once(getattr(ops, name)(*LAYERS[name]), lambda n: (image(n), second(n)))


def entries(n):
    """Without two at one place."""
    return torch.stack([index(n), columns(n), clouds(2 * n)]).unique(dim=1)


def test_sparse_tensors_break_the_graph():
    def products(indices, values, relation, x):
        sizes = [x.size(0), x.size(0), 3]
        flat = ops.sparse_coo_tensor(indices[:2], values.exp(), sizes[:2])
        layered = ops.sparse_coo_tensor(indices, values, sizes)
        return ops.generalized_rspmm(layered, relation, ops.generalized_spmm(flat, x).sin(), "max")

    compiled = torch.compile(products, backend="aot_eager", dynamic=True)
    for n in SIZES:
        indices = entries(n)
        arguments = indices, rand(indices.size(1)), rows(3), rows(n)
        torch.testing.assert_close(outcome(compiled, arguments), outcome(products, arguments))


def test_registered_ops_stand_in_for_sparse_tensors():
    def products(indices, values, relation, x):
        x = torch.ops.opwheel.generalized_spmm_sum(indices[:2], values, x, x.size(0))
        return torch.ops.opwheel.generalized_rspmm_max(indices, values, relation, x, x.size(0))

    def arguments(n):
        return torch.stack([index(n), columns(n), clouds(2 * n)]), rand(2 * n), rows(3), rows(n)

    assert_compiles_once(products, arguments)


@pytest.mark.parametrize("check", [assert_compiles_once, assert_exports])
def test_sizes_that_depend_on_values_go_into_further_ops(check):
    def chain(points, corners):
        row, col = ops.radius_graph(points, 1.5)
        weight = ops.scatter_softmax((points[row] - points[col]).square().sum(1), col)
        spread = ops.scatter_std(points[row], col, 0)
        total = ops.scatter_logsumexp(points[row], col, 0, torch.zeros_like(spread))
        kept = corners[ops.nms(corners, points[:, 0], 0.3)]
        overlaps = ops.generalized_box_iou(ops.clip_boxes_to_image(kept, (9, 9)), kept)
        walks = ops.random_walk(row, col, ops.fps(points), 2)
        return weight, spread, total, overlaps, walks, ops.graclus_cluster(row, col, weight)

    check(chain, lambda n: (rows(n), boxes(n)))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda i: ops.scatter_sum(i.float(), i - 1, dim_size=3), "scatter_sum: index .* holds -1"),
        (lambda i: ops.graclus_cluster(i - 1, i), "ind2ptr: ind .* holds -1"),
        (lambda i: ops.graclus_cluster(i, i + 1, None, 3), "graclus: col holds 3"),
        (lambda i: ops.random_walk(i, i, i - 1, 2), "random_walk: start .* holds -1"),
        (lambda i: ops.random_walk(2 - i, i, i, 2, coalesced=False), "ind2ptr: ind must be sorted"),
    ],
)
def test_bad_values_are_refused_when_the_graph_runs(call, message):
    with pytest.raises(RuntimeError, match=f"opwheel::{message}"):
        torch.compile(call, backend="aot_eager", fullgraph=True)(torch.arange(3))


@pytest.mark.parametrize("name", ["deform_conv2d", "scatter_sum", "spline_weighting", "spmm"])
def test_autocast_takes_mixed_dtypes(name):
    function, arguments_of = all_calls_of(name)

    def mixed(n):
        leaves, structure = tree_flatten(arguments_of(n))
        narrow = floats_among(leaves)[::2]
        leaves = [x.bfloat16() if any(x is each for each in narrow) else x for x in leaves]
        return tree_unflatten(leaves, structure)

    with pytest.raises(RuntimeError, match=r"must be .*float"):
        function(*mixed(9))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert_compiles_once(function, mixed)


def test_generalized_iou_in_strips_under_vmap():
    corner = torch.rand(2, 400, 2) * 50
    boxes = torch.cat([corner, corner + 5], -1).requires_grad_()
    gradients = [
        torch.autograd.grad(function(boxes, boxes.flip(0)).mean(), boxes)
        for function in (torch.vmap(ops.generalized_box_iou), ops.generalized_box_iou)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-8)

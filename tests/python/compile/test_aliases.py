"""torch.compile and torch.export on the upstream names."""

import pytest
import torch
from torch import rand, randn, tensor

from opwheel._table import find_op
from support.growing_inputs import boxes, columns, image, index, pointers, rois, rotated, rows
from support.upstream_calls import ORDERS, twin_of, upstream_arguments

from .compare import assert_compiles_once, assert_exports


def samples_of(op, n):
    if op.startswith(("scatter", "segment", "gather")):
        gathers = op.startswith("gather")
        groups = dict(indptr=pointers(n)) if op.endswith("csr") else dict(index=index(n))
        plain = dict(src=rows(n if gathers else 2 * n), **groups)
        plain.update(dict(dim=0) if op.startswith("scatter") else {})
        sized = [] if gathers or op.endswith("csr") else [dict(plain, dim_size=n + 4)]
        return [plain, dict(plain, initial=rows(2 * n if gathers else n)), *sized]
    graph = dict(rowptr=pointers(n), col=columns(n))
    if op.startswith("spmm"):
        return [dict(graph, value=rand(2 * n), dense=rows(n))]
    if "roi" in op:
        sample = dict(
            input=image(n), rois=rois(n), spatial_scale=0.5, pooled_height=2, pooled_width=1
        )
        sample.update(dict(sampling_ratio=2) if op.endswith("align") else {})
        return [dict(sample, aligned=True) if op == "roi_align" else sample]
    points = dict(x=rows(n), y=rows(n + 1))
    steps = dict(stride_h=1, stride_w=1, pad_h=1, pad_w=1, dilation_h=1, dilation_w=1)
    convolution = dict(steps, input=image(n), offset=image(n, 18), weight=randn(4, 8, 3, 3))
    factors = dict(graph, value=rand(2 * n)).items()
    return {
        "box_iou_rotated": [dict(boxes1=rotated(n), boxes2=rotated(n + 1))],
        "deform_conv2d": [dict(convolution, bias=randn(4), mask=m) for m in (image(n, 9), None)],
        "fps": [dict(src=rows(n), ptr=tensor([0, 5, n]), ratio=0.5, seed=True)],
        "graclus": [graph],
        "grid_cluster": [dict(pos=rows(n), size=rand(3) + 0.5)],
        "ind2ptr": [dict(ind=index(n), size=n)],
        "knn": [dict(points, k=4)],
        "nearest": [points],
        "nms": [dict(boxes=boxes(n), scores=rand(n), iou_threshold=0.3)],
        "non_diag_mask": [
            dict(row=torch.arange(n), col=torch.arange(n), rows=n + 3, columns=n + 4, offset=-2)
        ],
        "ptr2ind": [dict(ptr=pointers(n), count=2 * n)],
        "radius": [dict(points, r=1.0, max_num_neighbors=4)],
        "random_walk": [dict(graph, start=index(n), walk_length=4, p=0.5, q=2.0)],
        "softmax_csr": [dict(src=rows(2 * n), ptr=pointers(n), dim=0)],
        "spline_basis": [
            dict(
                pseudo=rand(n, 2),
                kernel_size=tensor([4, 5]),
                is_open_spline=tensor([1, 0]),
                degree=2,
            )
        ],
        "spline_weighting": [
            dict(
                x=rows(n),
                weight=randn(7, 3, 5),
                basis=rand(n, 4),
                weight_index=torch.randint(7, (n, 4)),
            )
        ],
        "spspmm_sum": [{"columns": n, **{f"{k}_{side}": v for k, v in factors for side in "ab"}}],
    }[op]


def all_calls_of(name):
    """A function that makes them, and its arguments for a size."""
    op = find_op(name)
    return (
        lambda *calls: [op(*call) for call in calls],
        lambda n: tuple(upstream_arguments(name, each) for each in samples_of(twin_of(name), n)),
    )


@pytest.mark.parametrize("name", ORDERS)
@pytest.mark.parametrize("check", [assert_compiles_once, assert_exports])
def test_alias(name, check):
    check(*all_calls_of(name))

"""Calls of each function of opwheel.ops that takes dense tensors."""

import inspect

import torch
from torch import rand, randn, tensor

from opwheel import ops
from support.growing_inputs import (
    boxes,
    clouds,
    columns,
    image,
    index,
    pointers,
    rois,
    rotated,
    rows,
)

SPARSE = {"generalized_spmm", "generalized_rspmm", "sparse_coo_tensor"}
FUNCTIONS = sorted({getattr(ops, name).__name__ for name in ops.__all__ if name.islower()} - SPARSE)


def grouped_calls(name, n):
    """With the count of groups left open, given, and taken from `out`."""
    takes = inspect.signature(getattr(ops, name)).parameters
    gathers = name.startswith("gather")
    call = dict(src=rows(n if gathers else 2 * n))
    call.update(dict(indptr=pointers(n)) if "indptr" in takes else dict(index=index(n)))
    call.update(dict(dim=0) if "dim" in takes else {})
    extras = dict(dim_size=n + 4, out=rows(2 * n if gathers else n).abs())
    return [call] + [{**call, key: value} for key, value in extras.items() if key in takes]


def positional_calls(name, n):
    if name.endswith(("roi_align", "roi_pool")):
        return [(image(n), rois(n), 2, 0.5), (image(n), [boxes(n), boxes(n + 1)], (2, 1))]
    graph, matrix = (columns(n), columns(n)), (pointers(n), columns(n))
    return {
        "batched_nms": [(boxes(n), rand(n), clouds(n), 0.3)],
        "box_area": [(boxes(n),), (rotated(n), "xywh")],
        "box_convert": [(boxes(n), "cxcywh", "xywh"), (rotated(n), "cxcywhr", "xyxyxyxy")],
        "box_iou": [(boxes(n), boxes(n + 1)), (boxes(n)[None], boxes(n + 1), "cxcywh")],
        "box_iou_rotated": [(rotated(n), rotated(n + 1))],
        "clip_boxes_to_image": [(boxes(n), (n // 4, n // 3))],
        "deform_conv2d": [
            (image(n), image(n, 18), randn(4, 8, 3, 3), None, 1, 1),
            (image(n), image(n, 4), randn(6, 4, 1, 1), randn(6), 1, 0, (1, 1), image(n, 2)),
        ],
        "fps": [
            (rows(n),),
            (rows(n), clouds(n), tensor(0.25), False),
            (rows(n), None, None, True, None, [0, 5, 9], 4),
            (rows(n), None, None, True, None, None, 20),
        ],
        "generalized_box_iou": [(boxes(n), boxes(n + 1))],
        "graclus_cluster": [graph, (*graph, rand(2 * n), n)],
        "grid_cluster": [(rows(n), rand(3) + 0.5)],
        "ind2ptr": [(index(n), n)],
        "knn": [(rows(n), rows(n + 1), 4), (rows(n), rows(n + 1), 4, clouds(n), clouds(n + 1))],
        "knn_graph": [(rows(n), 4, clouds(n))],
        "nearest": [(rows(n), rows(n + 1))],
        "nms": [(boxes(n), rand(n), 0.3)],
        "nms_rotated": [(rotated(n), rand(n), 0.3)],
        "non_diag_mask": [(torch.arange(n), torch.arange(n), n + 3, n + 4, 2)],
        "ptr2ind": [(pointers(n), 2 * n)],
        "radius": [(rows(n), rows(n + 1), 1.0)],
        "radius_graph": [(rows(n), 1.0, clouds(n))],
        "random_walk": [
            (*graph, torch.arange(n + 1), 4),
            (index(n), columns(n), torch.arange(n), 4, 0.5, 2.0, False, n, True),
        ],
        "remove_small_boxes": [(boxes(n), 2.5)],
        "softmax_csr": [(rows(2 * n), pointers(n))],
        "spline_basis": [(rand(n, 2), tensor([4, 5]), tensor([1, 0]), 2)],
        "spline_weighting": [(rows(n), randn(7, 3, 5), rand(n, 4), torch.randint(7, (n, 4)))],
        "spmm": [(*matrix, None, rows(n), "mean"), (*matrix, rand(2 * n), rows(n), "max")],
        "spspmm_sum": [(*matrix, value, *matrix, None, n) for value in (rand(2 * n), None)],
    }[name]


def all_calls_of(name):
    """A function that makes them, and its arguments for a size."""
    function = getattr(ops, name)
    if name.startswith(("scatter", "segment", "gather")):
        return lambda *calls: [function(**c) for c in calls], lambda n: (*grouped_calls(name, n),)
    return lambda *calls: [function(*c) for c in calls], lambda n: (*positional_calls(name, n),)

"""Random calls for test_oracle.py. They stay clear of the differences that docs/ops.md lists."""

import functools
import random

import torch

from contract.box_cases import detections, rotated, upright
from contract.case import pointers, random_pointers, values, without
from contract.deform_cases import convolution
from contract.matmul_cases import groups as matrix_groups
from contract.point_cases import batch_of, lattice
from contract.roi_cases import pooling
from contract.sampled_cases import ARITHMETIC, sampled_rows
from contract.sparse_cases import as_pointers, matrix_without_diagonal, sorted_index
from contract.spline_cases import coordinates, weighting
from opwheel import ops
from opwheel._torch.table import find_op
from support.upstream_calls import twin_of, upstream_arguments

from . import oracle

pick, between = random.choice, random.randint


def numbers(*shape, dtype=None):
    dtype = dtype or pick([torch.float32, torch.float64, torch.int64, torch.int32])
    return values(dtype, *shape).requires_grad_(dtype.is_floating_point)


def grouped():
    """A tensor, a dimension of it, and a count of groups."""
    shape = [between(1, 5) for _ in range(between(0, 2))] + [pick([1, 2, 5, 16, 37, 80])]
    dim = between(0, len(shape) - 1)
    shape[dim] = between(1, 40)
    return numbers(*shape), dim, between(1, 12)


def maybe_initial(sample, dim, groups):
    src = sample["src"]
    initial = values(src.dtype, *src.shape[:dim], groups, *src.shape[dim + 1 :])
    return {**sample, **pick([{}, {"dim_size": groups}, {"initial": initial}])}


def draw_scatter(op):
    src, dim, groups = grouped()
    index = torch.randint(groups, pick([src.shape[dim : dim + 1], src.shape[: dim + 1], src.shape]))
    return maybe_initial(dict(src=src, index=index, dim=pick([dim, dim - src.dim()])), dim, groups)


def draw_coo(op):
    src, dim, groups = grouped()
    index = torch.randint(src.size(dim) if op == "gather_coo" else groups, src.shape[: dim + 1])
    sample = dict(src=src, index=index.sort().values)
    if op == "gather_coo":
        return sample
    sample = maybe_initial(sample, dim, groups)
    if "initial" in sample:
        # Upstream starts the first segment from out[0], and leaves a stale arg where out wins.
        sample["index"][..., 0] = 0
        sample["initial"] += {"segment_min_coo": 100, "segment_max_coo": -100}.get(op, 0)
    return sample


def draw_csr(op):
    src, dim, groups = grouped()
    members, groups = (groups, src.size(dim)) if op == "gather_csr" else (src.size(dim), groups)
    indptr = random_pointers(members, *pick([src.shape[:dim], [1] * dim]), groups + 1)
    indptr[..., 0], indptr[..., -1] = 0, members
    return dict(src=src, indptr=indptr)


def draw_product(dtype=None):
    rows, columns = between(1, 30), between(1, 30)
    row, col = (torch.rand(rows, columns) < 0.3).nonzero().unbind(1)
    dense = numbers(*pick([[], [], [2], [2, 3]]), columns, pick([1, 3, 16, 50]), dtype=dtype)
    value = pick([None, numbers(len(col), dtype=dense.dtype)])
    return dict(rowptr=ops.ind2ptr(row, rows), col=col.contiguous(), value=value, dense=dense)


def draw_spmm(op):
    sample = draw_product()
    return {name: each.detach() for name, each in sample.items() if each is not None}


def draw_structure(op):
    if op == "non_diag_mask":
        return matrix_without_diagonal(between(4, 20), between(4, 20), between(-3, 3))
    sample = sorted_index(between(1, 50), between(0, 200))
    return sample if op == "ind2ptr" else as_pointers(sample)


def draw_nms(op):
    sample = detections(pick([torch.float32, torch.float64]), between(0, 600), between(0, 10) / 10)
    # Whole numbers make IoUs that equal the threshold, and scores that tie.
    if pick([False, True]):
        sample.update(boxes=(sample["boxes"] / 6).round(), scores=(sample["scores"] * 3).round())
    return sample


def floating():
    return pick([torch.float32, torch.float64])


def draw_roi(op):
    bins = between(1, 7), between(1, 7)
    channels = between(1, 10) * bins[0] * bins[1] if op.startswith("ps_") else pick([1, 3, 16, 21])
    shape = between(1, 3), channels, between(1, 20), between(1, 20)
    sample = pooling(floating(), shape, between(1, 30), bins, between(-1, 3), pick([False, True]))
    corners = sample["rois"][:, 1:].view(-1, 2, 2)
    corners.copy_(corners.sort(1).values)
    # Upstream's gradient is wrong where a window reaches the last row or column.
    if op == "ps_roi_pool" and pick([False, True]):
        return without(sample, "sampling_ratio", "aligned")
    if op == "ps_roi_pool":
        sample["input"] = values(sample["rois"].dtype, *shape[:2], 50, 50)
    sample["input"].requires_grad_()
    extra = {"roi_align": [], "ps_roi_align": ["aligned"]}.get(op, ["sampling_ratio", "aligned"])
    return without(sample, *extra)


def draw_deform(op):
    groups, offset_groups = between(1, 3), between(1, 2)
    shape = between(1, 3), groups * offset_groups * pick([1, 3, 16]), between(5, 9), between(5, 9)
    pairs = [(between(*span), between(*span)) for span in [(1, 3), (1, 2), (0, 2), (1, 2)]]
    sample = convolution(
        torch.float64,
        shape,
        groups * between(1, 9),
        *pairs,
        groups,
        offset_groups,
        pick([False, True]),
    )
    # Whole offsets put samples on the kinks, and on the rim of the image.
    sample["offset"] = pick([torch.clone, torch.round, torch.zeros_like])(sample["offset"])
    return {
        name: each.requires_grad_() if torch.is_tensor(each) else each
        for name, each in sample.items()
    }


def cloud_sizes(clouds):
    return [pick([between(1, 30), between(100, 400)]) for _ in range(clouds)]


def draw_knn(op):
    clouds, dims, dtype = between(1, 3), pick([1, 2, 3, 6, 20]), torch.float64
    sizes = {name: cloud_sizes(clouds) for name in "xy"}
    sample = {name: values(dtype, sum(sizes[name]), dims) for name in "xy"}
    return dict(
        sample, ptr_x=pointers(sizes["x"]), ptr_y=pointers(sizes["y"]), k=pick([1, 5, 16, 90])
    )


def draw_fps(op):
    sizes = cloud_sizes(between(1, 3))
    # Many distances tie, but no points coincide: upstream would take one of those twice.
    cells = torch.randperm(40 * 40)[: sum(sizes)]
    plane = torch.stack([cells // 40, cells % 40], 1).to(floating())
    src = pick([values(floating(), sum(sizes), 3), plane, lattice(floating(), sum(sizes), 20)])
    ratios = (torch.randint(1, 11, pick([(), (len(sizes),)])) / 10).to(src.dtype)
    return dict(src=src, ptr=pointers(sizes), ratios=ratios)


def draw_grid(op):
    dtype, dims = pick([torch.float32, torch.float64, torch.int64]), between(1, 4)
    pos, size = (
        (torch.randn(300, dims) * 20).round().to(dtype),
        torch.randint(1, 9, (dims,)).to(dtype),
    )
    if dtype.is_floating_point:
        pos, size = pos / 10, size / 10
    start, end = (pick([None, bound]) for bound in (pos.amin(0) + pick([-1, 1]), pos.amax(0) + 1))
    sample = dict(pos=pos, size=size, start=start, end=end)
    return {
        name: each if each is None else each.to(pick([dtype, floating()]))
        for name, each in sample.items()
    }


def draw_spline_basis(op):
    dims = between(1, 3)
    sizes, is_open = [between(4, 7) for _ in range(dims)], [between(0, 1) for _ in range(dims)]
    sample = coordinates(floating(), 30, sizes, is_open, between(1, 3))
    sample["pseudo"][:5] = torch.tensor([0, 1, 0.5, 1.25, -1 / 64])[:, None]
    sample["pseudo"].requires_grad_()
    return sample


def draw_spline_weighting(op):
    sample = weighting(
        floating(), between(1, 400), between(1, 8), between(1, 30), between(1, 20), between(1, 20)
    )
    return {name: each.requires_grad_(each.is_floating_point()) for name, each in sample.items()}


def draw_softmax(op):
    src, dim, groups = grouped()
    ptr = random_pointers(src.size(dim), groups + 1)
    ptr[0], ptr[-1] = 0, src.size(dim)
    return dict(src=values(torch.float32, *src.shape).requires_grad_(), ptr=ptr, dim=dim)


def draw_softmax_backward(op):
    sample = draw_softmax(op)
    out = ops.softmax_csr(**sample).detach()
    return dict(sample, src=out, out_grad=torch.randn_like(out))


def draw_index_sort(op):
    """Upstream's is stable only where it is long."""
    count = pick([between(1, 300), 33_000])
    indices = (
        torch.randint(pick([3, 5000, 2**31]), (count,)) if count > 300 else torch.randperm(count)
    )
    return dict(indices=indices.to(pick([torch.int64, torch.int32])))


def draw_segment_matmul(op):
    dtype, depth, width = floating(), between(1, 20), between(1, 20)
    ptr = pointers([between(1, 30) for _ in range(between(1, 6))])
    other = numbers(len(ptr) - 1, depth, width, dtype=dtype)
    return dict(input=numbers(ptr[-1], depth, dtype=dtype), ptr=ptr, other=other)


def draw_grouped_matmul(op):
    shapes = [[between(1, 20) for _ in range(3)] for _ in range(between(1, 6))]
    return matrix_groups(floating(), *shapes)


def draw_sampled(op):
    name, count, width = pick(list(ARITHMETIC)), between(1, 30), pick([1, 2, 5, 16, 37])
    dtype = pick([floating(), floating(), torch.int64])
    rows = [pick([None, between(1, 12)]) for _ in range(2)]
    sample = sampled_rows(dtype, name, count, width, *rows)
    sample["right"][sample["right"] == 0] = 1
    for side in "left", "right":
        sample[side].requires_grad_(dtype.is_floating_point)
    return sample


REDUCTIONS = ["sum", "mean", "min", "max"]
# From an upstream op to a function that draws a sample of its twin.
DRAW_BY_OP = {
    **{f"torch_scatter::scatter_{reduce}": draw_scatter for reduce in [*REDUCTIONS, "mul"]},
    **{f"torch_scatter::segment_{reduce}_coo": draw_coo for reduce in REDUCTIONS},
    **{f"torch_scatter::segment_{reduce}_csr": draw_csr for reduce in REDUCTIONS},
    **{f"torch_sparse::spmm_{reduce}": draw_spmm for reduce in REDUCTIONS},
    **{f"torch_sparse::{op}": draw_structure for op in ["ind2ptr", "ptr2ind", "non_diag_mask"]},
    **{
        f"torchvision::{op}": draw_roi
        for op in ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"]
    },
    "torch_scatter::gather_coo": draw_coo,
    "torch_scatter::gather_csr": draw_csr,
    "torchvision::nms": draw_nms,
    "torchvision::deform_conv2d": draw_deform,
    "torch_cluster::knn": draw_knn,
    "torch_cluster::fps": draw_fps,
    "torch_cluster::grid": draw_grid,
    "torch_spline_conv::spline_basis": draw_spline_basis,
    "torch_spline_conv::spline_weighting": draw_spline_weighting,
    "pyg::softmax_csr": draw_softmax,
    "pyg::softmax_csr_backward": draw_softmax_backward,
    "pyg::index_sort": draw_index_sort,
    "pyg::segment_matmul": draw_segment_matmul,
    "pyg::grouped_matmul": draw_grouped_matmul,
    "pyg::sampled_op": draw_sampled,
}


def draw_spmm_function(name):
    product = draw_product(floating())
    return ops.spmm, "sparse_matmul", [*product.values(), pick(REDUCTIONS)]


def draw_spspmm(name):
    rows, inner, columns = (between(1, 40) for _ in range(3))
    arguments, has_values = [], pick([False, True])
    for height, width in (rows, inner), (inner, columns):
        row, col = (torch.rand(height, width) < 0.2).nonzero().unbind(1)
        arguments += [
            ops.ind2ptr(row, height),
            col.contiguous(),
            values(torch.float32, len(col)) if has_values else None,
        ]
    return ops.spspmm_sum, "sparse_product", [*arguments, columns]


def draw_composite(name):
    # Two members or more in each group, since upstream's std has a NaN gradient otherwise.
    index = torch.arange(between(1, 6)).repeat(between(2, 5))
    src = numbers(3, len(index), pick([1, 9]), dtype=torch.float64)
    return getattr(ops, name), f"torch_scatter.{name}", [src, index, 1]


def draw_box_function(name):
    dtype = pick([torch.float32, torch.float64, torch.int64])
    batch = pick([[], [2]]) if name.endswith("box_iou") else []
    # Whole numbers make edges that coincide.
    boxes1, boxes2 = (
        upright(torch.int64, *batch, between(1, 20))
        .to(dtype)
        .requires_grad_(dtype.is_floating_point)
        for _ in range(2)
    )
    formats = ["xyxy", "xywh", "cxcywh"]
    many, scores, threshold = detections(torch.float64, between(0, 1500), 0.37).values()
    turned, turned_format = (
        rotated(torch.float64, torch.rand(9) * 340 - 170),
        pick(["xywhr", "cxcywhr"]),
    )
    corners = ops.box_convert(turned, "xywhr", "xyxyxyxy")
    upright_formats = pick(formats), pick(formats)
    # Upstream gives centres of int64 in float32, where ours are float64.
    converted = boxes1.short() if dtype == torch.int64 and "cxcywh" in upright_formats else boxes1
    arguments = {
        "batched_nms": [many, scores, torch.randint(5, scores.shape), threshold],
        "box_area": [boxes1, pick(formats)],
        "box_convert": pick(
            [
                [converted, *upright_formats],
                [turned, turned_format, pick(["xywhr", "cxcywhr", "xyxyxyxy"])],
                [corners, "xyxyxyxy", turned_format],
            ]
        ),
        "box_iou": [boxes1, boxes2, pick(formats)],
        "clip_boxes_to_image": [boxes1 - 5, (between(1, 40), between(1, 40))],
        "generalized_box_iou": [boxes1, boxes2],
        "remove_small_boxes": [boxes1.detach(), between(1, 20)],
    }[name]
    return getattr(ops, name), f"torchvision.ops.{name}", arguments


def draw_search(name):
    sample = draw_knn(name)
    x, y, k, flow = (
        sample["x"],
        sample["y"],
        sample["k"],
        pick(["source_to_target", "target_to_source"]),
    )
    batch_x, batch_y = (batch_of(sample[ptr].diff().tolist()) for ptr in ("ptr_x", "ptr_y"))
    r, loop = 0.4 * x.size(1) ** 0.85, pick([False, True])
    arguments = {
        "fps": [x, batch_x, between(1, 10) / 10, False],
        "knn": [x, y, k, batch_x, batch_y],
        "knn_graph": [x, k, batch_x, loop, flow],
        "nearest": [x, y, batch_x, batch_y],
        "radius": [x, y, r, batch_x, batch_y, 1000],
        "radius_graph": [x, r, batch_x, loop, 1000, flow],
    }[name]
    if name.startswith("radius"):
        ours = functools.partial(oracle.sorted_pairs, f"opwheel.ops.{name}")
        return lambda _, *rest: ours(*rest), "sorted_pairs", [f"torch_cluster.{name}", *arguments]
    return getattr(ops, name), f"torch_cluster.{name}", arguments


# From a function of opwheel.ops to one that draws what `draw` gives.
DRAW_BY_FUNCTION = {
    **dict.fromkeys(
        ["scatter_softmax", "scatter_log_softmax", "scatter_logsumexp", "scatter_std"],
        draw_composite,
    ),
    **dict.fromkeys(["batched_nms", "box_area", "box_convert", "box_iou"], draw_box_function),
    **dict.fromkeys(
        ["clip_boxes_to_image", "generalized_box_iou", "remove_small_boxes"], draw_box_function
    ),
    **dict.fromkeys(["fps", "knn", "knn_graph", "nearest", "radius", "radius_graph"], draw_search),
    "spmm": draw_spmm_function,
    "spspmm_sum": draw_spspmm,
}
SUBJECTS = [*DRAW_BY_OP, *DRAW_BY_FUNCTION]


def draw(subject):
    """Our function, the name of upstream's, and arguments for both."""
    if subject in DRAW_BY_FUNCTION:
        return DRAW_BY_FUNCTION[subject](subject)
    sample = DRAW_BY_OP[subject](twin_of(subject))
    return find_op(subject), subject, upstream_arguments(subject, sample)

"""Where the contract's references hold. They are simple, and so leave some input undefined."""

import re

from contract import periodic_cases as periodic
from contract.case import tensors_in
from contract.point_cases import squared_distances


def are_ordinary_boxes(*lists):
    """Each has an area."""
    return all(bool((boxes[..., 2:4] > boxes[..., :2]).all()) for boxes in lists)


def meet_at_angles(first, second, allowed=0):
    """Rotated boxes with an area, of which only `allowed` pairs have parallel sides."""
    first, second = first.double(), second.double()
    turns = (first[..., :, None, 4] - second[..., None, :, 4] + 0.01) % 90
    has_area = all(bool((boxes[..., 2:4] > 0).all()) for boxes in (first, second))
    return has_area and int((turns < 0.02).sum()) == allowed


def has_repeated_winners(arg, members, dim):
    rising = arg.sort(dim).values.movedim(dim, 0)
    return bool(((rising[1:] == rising[:-1]) & (rising[1:] >= 0) & (rising[1:] < members)).any())


def are_winners(arg, members, dim):
    """In range, with `members` for none, and each at most once."""
    return not (has_repeated_winners(arg, members, dim) or (arg < 0).any() or (arg > members).any())


def win_in_their_rows(rowptr, col, arg, **_):
    if arg is None:
        return True
    in_row = (rowptr[:-1, None] <= arg) & (arg < rowptr[1:, None])
    return bool((in_row | (arg == len(col))).all())


def has_distinct_angles(x, y):
    """Rounding decides between equal ones."""
    if not all(point.any() for point in [*x, *y]):
        return False
    rising = squared_distances(x.double(), y.double(), cosine=True).sort(1).values
    return bool((rising.diff(dim=1) > 1e-12).all())


def are_comparable(x, y, cosine=False, **_):
    same_space = x.shape[1:].numel() == y.shape[1:].numel()
    return same_space and (not cosine or has_distinct_angles(x, y))


def has_few_clear_images(r, **sample):
    """The reference tries a whole box of them, and rounds where the values are not in eighths."""
    for _, pos, cell in periodic.structures_of(**sample):
        if (2 * periodic.widths_for(cell, r) + 1).prod() * len(pos) ** 2 > 10**6:
            return False
        is_exact = not any((each * 8).frac().any() for each in (pos, cell))
        squares = periodic.squared_distances(pos, r, cell)[0]
        if not is_exact and ((squares - r * r).abs() < 1e-6 * r * r).any():
            return False
    return r == 0 or r * r > 0


DOMAINS = {
    "nms|batched_nms": lambda boxes, **_: boxes.dim() == 2,
    "_?nms_rotated.*": lambda boxes, **_: (
        boxes.dim() == 2 and meet_at_angles(boxes, boxes, len(boxes))
    ),
    "_nms_rotated_as_detectron2": lambda iou_threshold, **_: iou_threshold != 0,
    "_box_iou_backward": lambda boxes1, boxes2, **_: are_ordinary_boxes(boxes1, boxes2),
    "_?box_iou_rotated.*": lambda boxes1, boxes2, **_: meet_at_angles(boxes1, boxes2),
    "_ps_roi_.*": lambda pooled, **_: 0 not in pooled.shape[2:],
    ".*roi_align.*": lambda sampling_ratio, **_: sampling_ratio < 10,  # else it takes minutes
    "_?roi_align_rotated.*": lambda rois, spatial_scale, **_: bool(
        (rois[:, 3:5].double() * spatial_scale < 100).all()
    ),
    "_?paste_masks.*": lambda boxes, **_: boxes.is_floating_point(),  # others are read in float32
    "_roi_pool_backward": lambda height, width, **_: height * width > 0,
    "knn|radius|nearest": are_comparable,
    "radius": lambda r, **_: r == 0 or r * r > 0,
    "_spspmm_sum": lambda value_a, value_b, **_: value_a is not None or value_b is not None,
    "radius_graph_periodic": has_few_clear_images,
    "_?(hetero_)?neighbor_sample.*|hgt_sample": lambda **call: all(
        x.dim() < 2 for x in tensors_in(call)
    ),
    "fps": lambda seed, **_: seed is None,
    "generalized_r?spmm_m..": lambda indices, rows, **_: len(indices[0].unique()) == rows,
    "_spmm(_transposed|_sampled)?": win_in_their_rows,
    "_spmm": lambda dense, mean, **_: dense.is_floating_point() or not mean,
    "_?spline_basis.*": lambda pseudo, **_: bool((pseudo >= 0).all()),
    "_read_winners": lambda src, arg, dim: are_winners(arg, src.size(dim), dim),
    "_write_winners": lambda arg, dim, size, **_: are_winners(arg, size, dim),
    "_(sum|max)_of_group": lambda index, **_: bool((index < 10**4).all()),  # it makes a table
    "_product_of_others": lambda tangent, **_: tangent is None,
}


def has_reference(op, call):
    return all(holds(**call) for names, holds in DOMAINS.items() if re.fullmatch(names, op))

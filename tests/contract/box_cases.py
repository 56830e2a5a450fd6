from dataclasses import replace
from functools import partial

import torch

from contract.case import FLOATS, INTEGERS, Case, backward_case, ints, nothing, values
from support import growing_inputs as grown


def box_iou(boxes1, boxes2):
    rows, columns = boxes1.double()[..., None, :], boxes2.double()[..., None, :, :]
    sides = torch.minimum(rows[..., 2:], columns[..., 2:]) - torch.maximum(
        rows[..., :2], columns[..., :2]
    )
    # Not clamp, whose gradient at 0 depends on the version of torch.
    overlap = sides.masked_fill(sides < 0, 0).prod(-1)
    areas = [(boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (rows, columns)]
    return overlap / (areas[0] + areas[1] - overlap)


def corners_of(boxes):
    """[..., 4, 2], in one sense of rotation."""
    cx, cy, width, height, degrees = boxes[..., None].unbind(-2)
    cos, sin = torch.deg2rad(degrees).cos(), torch.deg2rad(degrees).sin()
    a, b = (
        width * torch.tensor([-0.5, 0.5, 0.5, -0.5]),
        height * torch.tensor([-0.5, -0.5, 0.5, 0.5]),
    )
    return torch.stack([cx + a * cos + b * sin, cy - a * sin + b * cos], -1)


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def swept_inside(own, other):
    """The area that the parts of our sides within `other` sweep around the origin."""
    start, step = own[..., :, None, :], (own.roll(-1, -2) - own)[..., :, None, :]
    base, along = other[..., None, :, :], (other.roll(-1, -2) - other)[..., None, :, :]
    depth, rate = cross(along, start - base), cross(along, step)
    crossing = -depth / rate
    enters = torch.where(rate > 0, crossing, torch.zeros_like(rate)).amax(-1).clamp(min=0)
    leaves = torch.where(rate < 0, crossing, torch.ones_like(rate)).amin(-1).clamp(max=1)
    return ((leaves - enters).clamp(min=0) * cross(start, step)[..., 0]).sum(-1) / 2


def box_iou_rotated(boxes1, boxes2):
    """By Green's theorem. No side of one box may be parallel to one of the other."""
    rows, columns = boxes1[..., None, :], boxes2[..., None, :, :]
    a, b = torch.broadcast_tensors(corners_of(rows), corners_of(columns))
    a, b = a - rows[..., None, :2].detach(), b - rows[..., None, :2].detach()
    overlap = swept_inside(a, b) + swept_inside(b, a)
    return overlap / (rows[..., 2:4].prod(-1) + columns[..., 2:4].prod(-1) - overlap)


def greedy(clashes, scores):
    ranks, clashes, kept = scores.tolist(), clashes.tolist(), []
    for box in sorted(range(len(ranks)), key=lambda box: -ranks[box]):
        if not any(clashes[better][box] for better in kept):
            kept.append(box)
    return ints(*kept)


def batched_nms(boxes, scores, idxs, iou_threshold):
    return greedy((box_iou(boxes, boxes) > iou_threshold) & (idxs[:, None] == idxs), scores)


def nms(boxes, scores, iou_threshold):
    return greedy(box_iou(boxes, boxes) > iou_threshold, scores)


def nms_rotated(boxes, scores, iou_threshold):
    return greedy(box_iou_rotated(boxes, boxes) > iou_threshold, scores)


def detections(dtype, count, iou_threshold, extent=100):
    corner, size = torch.rand(count, 2) * extent, torch.rand(count, 2) * 30
    boxes = torch.cat([corner, corner + size], 1).to(dtype)
    return dict(boxes=boxes, scores=values(dtype, count), iou_threshold=iou_threshold)


def nms_samples(dtype):
    for count in 3, 0, 1, 40, 64, 65, 300:
        for iou_threshold in 0.31, 0.0, 0.77, 1.0, -0.5:
            yield detections(dtype, count, iou_threshold)
    yield dict(detections(dtype, 200, 0.31), scores=values(torch.int8, 200).double())


def with_classes(sample):
    classes = ints(-1, 0, 1, 256, 2**30)
    return dict(sample, idxs=classes[torch.randint(5, sample["scores"].shape)])


def bad_nms():
    yield dict(boxes=torch.zeros(3, 5)), r"boxes must have shape \[3, 4\], but has shape \[3, 5\]"
    yield dict(boxes=torch.zeros(4)), r"boxes must be 2-dimensional, but has shape \[4\]"
    yield dict(boxes=torch.zeros(3, 4).long()), "boxes must be float16.*, but is int64"
    yield dict(scores=torch.zeros(2)), r"scores must have shape \[3\], but has shape \[2\]"


def upright(dtype, *shape):
    corner = torch.rand(*shape, 2, dtype=torch.float64) * 20
    return torch.cat([corner, corner + 2 + torch.rand(*shape, 2) * 30], -1).to(dtype)


def rotated(dtype, degrees, extent=20):
    shape = *degrees.shape, 2
    centre, size = torch.rand(shape) * extent, torch.rand(shape) * 20 + 1
    return torch.cat([centre, size, degrees[..., None].float()], -1).to(dtype)


PAIR_SHAPES = [((), 2, 3), ((), 0, 3), ((), 3, 0), ((), 5, 47), ((2, 3), 4, 21), ((0,), 2, 2)]


def upright_pairs(dtype):
    for batch, rows, columns in PAIR_SHAPES:
        yield dict(boxes1=upright(dtype, *batch, rows), boxes2=upright(dtype, *batch, columns))


def rotated_pair(dtype, batch, rows, columns):
    """Even angles meet odd ones, so no sides are parallel."""
    even, odd = (2 * torch.randint(-100, 100, (*batch, count)) for count in (rows, columns))
    return dict(boxes1=rotated(dtype, even), boxes2=rotated(dtype, odd + 1))


def rotated_detections(dtype):
    for count in 3, 0, 1, 90:
        for iou_threshold in 0.31, 0.0, 0.6, 1.0, -0.5:
            degrees = torch.randperm(90)[:count] + 90 * torch.randint(-2, 2, (count,))
            yield dict(
                boxes=rotated(dtype, degrees, 50),
                scores=values(dtype, count),
                iou_threshold=iou_threshold,
            )


def bad_pairs(fields):
    yield (
        dict(boxes1=torch.zeros(2, 7)),
        rf"boxes1 must have shape \[2, {fields}\], but .* \[2, 7\]",
    )
    yield (
        dict(boxes2=torch.zeros(3, 7)),
        rf"boxes2 must have shape \[3, {fields}\], but .* \[3, 7\]",
    )
    yield dict(boxes1=torch.zeros(fields)), "boxes1 must be at least 2-dimensional"
    batches = dict(boxes1=torch.zeros(2, 2, fields), boxes2=torch.zeros(3, 3, fields))
    yield batches, rf"boxes2 must have shape \[2, 3, {fields}\], but has shape \[3, 3, {fields}\]"


# Each of the two squares has a quarter of its area in the other, so their IoU is 1 / 7.
SQUARES = {False: [[0, 0, 10, 10], [5, 5, 15, 15]], True: [[5, 5, 10, 10, 0], [10, 10, 10, 10, 0]]}
UNITS = {
    torch.float32: (1, 2.0**66, 2.0**-83, 2.0**123, 2.0**-120),
    torch.float64: (2.0**300, 2.0**-300, 2.0**600, 2.0**-600, 2.0**1010, 2.0**-1010),
}
INT64_STARTS = 5 * 10**8, 1_700_000_000_000_000_001, 2**63 - 16, -(2**63)


def scaled_squares(is_rotated):
    for dtype, units in UNITS.items():
        for unit in units:
            yield unit, (torch.tensor(SQUARES[is_rotated]).double() * unit).to(dtype)


def moved_squares(is_rotated):
    """Among them are pairs of an int64 and a float."""
    squares = torch.tensor(SQUARES[is_rotated])
    moves = ints(1, 1, 0, 0, 0) if is_rotated else ints(1, 1, 1, 1)
    for start in INT64_STARTS:
        yield (squares + start * moves).split(1)
    if is_rotated:
        first, second = (squares + (2**60 - 5) * moves).split(1)
        yield first.float(), second + ints(0, 0, 0, 0, 360 * 2**54 + 90)


def extreme_ious(is_rotated):
    for _, squares in scaled_squares(is_rotated):
        yield dict(boxes1=squares, boxes2=squares), [[[1, 1 / 7], [1 / 7, 1]]]
    for first, second in moved_squares(is_rotated):
        yield dict(boxes1=first, boxes2=second), [[[1 / 7]]]
    if is_rotated:
        return
    inside = ints(1, 1, 9, 5)[None] + 2**60
    around = torch.tensor([[2.0**60, 2.0**60, 2.0**60 + 256, 2.0**60 + 256]], dtype=torch.float64)
    yield dict(boxes1=inside, boxes2=around), [[[32 / 256**2]]]
    whole = ints(-(2**63), 0, 2**63 - 1, 1)[None]
    yield dict(boxes1=whole, boxes2=ints(0, 0, 2**63 - 1, 1)[None]), [[[0.5]]]
    for dtype in UNITS:
        most, thin = torch.finfo(dtype).max, torch.finfo(dtype).tiny ** 0.75
        wide = torch.tensor([[-most, -most, most, most], [0, 0, most, most]], dtype=dtype)
        yield dict(boxes1=wide, boxes2=wide), [[[1, 0.25], [0.25, 1]]]
        cross = torch.tensor([[0, 0, 1, thin], [0, 0, thin, 1]], dtype=dtype)
        yield dict(boxes1=cross[:1], boxes2=cross), [[[1, thin / 2]]]


def extreme_gradients(is_rotated):
    inner, outer = 5 * 200 / 175**2, 10 * 25 / 175**2
    if is_rotated:
        rows = [[sign * inner] * 2 + [inner / 2 - outer] * 2 + [0] for sign in (1, -1)]
    else:
        rows = [outer] * 2 + [inner - outer] * 2, [outer - inner] * 2 + [-outer] * 2
    pairs = [(unit, squares.split(1)) for unit, squares in scaled_squares(is_rotated)]
    for unit, (first, second) in *pairs, *((1, pair) for pair in moved_squares(is_rotated)):
        sample = dict(out_grad=torch.ones(1, 1), boxes1=first, boxes2=second)
        yield sample, [[[each / unit for each in row]] for row in rows]


def many_overlaps(is_rotated):
    # Uneven, so that no gradient is 0.
    first, second = torch.tensor(SQUARES[is_rotated]).float().split(1)
    many = (second + torch.eye(len(second[0]))[0]).repeat(50_000, 1)
    return dict(boxes1=first, boxes2=many), dict(boxes1=many, boxes2=first)


def extreme_detections(is_rotated, **classes):
    """The third box is an ordinary one, and far from the others or of another size."""
    third = [[-900, -900, 3, 3, 0]] if is_rotated else [[-900, -900, -800, -800]]
    for _, squares in scaled_squares(is_rotated):
        boxes = torch.cat([squares, squares.new_tensor(third)])
        for threshold, kept in (0.14, [0, 2]), (0.15, [0, 1, 2]):
            scores = torch.tensor([3.0, 2, 1])
            yield dict(boxes=boxes, scores=scores, iou_threshold=threshold, **classes), [kept]


BOX_CALLS = dict(
    box_area=lambda n: [(grown.boxes(n),), (grown.rotated(n), "xywh")],
    box_convert=lambda n: [
        (grown.boxes(n), "cxcywh", "xywh"),
        (grown.rotated(n), "cxcywhr", "xyxyxyxy"),
    ],
    box_iou=lambda n: [
        (grown.boxes(n), grown.boxes(n + 1)),
        (grown.boxes(n)[None], grown.boxes(n + 1), "cxcywh"),
    ],
    clip_boxes_to_image=lambda n: [(grown.boxes(n), (n // 4, n // 3))],
    generalized_box_iou=lambda n: [(grown.boxes(n), grown.boxes(n + 1))],
    remove_small_boxes=lambda n: [(grown.boxes(n), 2.5)],
)


def cases():
    selection = dict(dtypes=FLOATS, data=None, long=nothing)
    yield Case(
        "nms",
        nms,
        nms_samples,
        lambda: detections(torch.float32, 3000, 0.3, 500),
        bad_nms,
        extreme=lambda: extreme_detections(False),
        growing=lambda n: [dict(boxes=grown.boxes(n), scores=torch.rand(n), iou_threshold=0.3)],
        upstream={"torchvision::nms": "boxes scores iou_threshold"},
        **selection,
    )
    yield Case(
        "batched_nms",
        batched_nms,
        lambda dtype: map(with_classes, nms_samples(dtype)),
        lambda: with_classes(detections(torch.float32, 5000, 0.3, 500)),
        lambda: [*bad_nms(), (dict(idxs=ints(0)), r"idxs must have shape \[3\], but .* \[1\]")],
        indices=("idxs",),
        labels=("idxs",),
        extreme=lambda: extreme_detections(False, idxs=ints(2**63 - 1, 2**63 - 1, 2**63 - 2)),
        growing=lambda n: [
            dict(
                boxes=grown.boxes(n), scores=torch.rand(n), idxs=grown.clouds(n), iou_threshold=0.3
            )
        ],
        **selection,
    )
    rotated_nms = Case(
        "nms_rotated",
        nms_rotated,
        rotated_detections,
        lambda: dict(
            boxes=rotated(torch.float32, torch.rand(3000) * 360, 300),
            scores=torch.rand(3000),
            iou_threshold=0.3,
        ),
        lambda: [
            (
                dict(boxes=torch.zeros(3, 4)),
                r"boxes must have shape \[3, 5\], but has shape \[3, 4\]",
            ),
            (dict(scores=torch.zeros(2)), r"scores must have shape \[3\], but has shape \[2\]"),
        ],
        extreme=lambda: extreme_detections(True),
        growing=lambda n: [dict(boxes=grown.rotated(n), scores=torch.rand(n), iou_threshold=0.3)],
        **selection,
    )
    yield rotated_nms
    # At the threshold itself it depends on the device: see tests/csrc/ops/test_boxes.py.
    yield replace(
        rotated_nms,
        op="_nms_rotated_as_detectron2",
        samples=lambda dtype: (x for x in rotated_detections(dtype) if x["iou_threshold"] % 1),
        extreme=nothing,
        upstream={"detectron2::nms_rotated": "boxes scores iou_threshold"},
    )

    pair = "boxes1", "boxes2"
    overlap = dict(data="boxes1", widens=True, differentiable=pair)
    for case in (
        Case(
            "box_iou",
            box_iou,
            upright_pairs,
            lambda: dict(boxes1=upright(torch.float32, 300), boxes2=upright(torch.float32, 400)),
            lambda: bad_pairs(4),
            dtypes=FLOATS + INTEGERS[:-1],
            long=lambda: many_overlaps(False),
            extreme=lambda: extreme_ious(False),
            calls=BOX_CALLS,
            **overlap,
        ),
        Case(
            "box_iou_rotated",
            box_iou_rotated,
            lambda dtype: (rotated_pair(dtype, *shape) for shape in PAIR_SHAPES),
            lambda: rotated_pair(torch.float32, (), 100, 150),
            lambda: bad_pairs(5),
            dtypes=FLOATS,
            long=lambda: many_overlaps(True),
            extreme=lambda: extreme_ious(True),
            growing=lambda n: [dict(boxes1=grown.rotated(n), boxes2=grown.rotated(n + 1))],
            upstream={
                f"{package}::box_iou_rotated": "boxes1 boxes2"
                for package in ("torchvision", "detectron2")
            },
            **overlap,
        ),
    ):
        yield case
        yield backward_case(
            case,
            f"_{case.op}_backward",
            pair,
            extreme=partial(extreme_gradients, "rotated" in case.op),
        )

"""The box functions that are written in Python, against exact arithmetic."""

import itertools
from fractions import Fraction

import pytest
import torch
from torch import tensor

from contract.case import FLOATS, INTEGERS, RTOL
from opwheel import ops
from support.torchscript import script, trace

UPRIGHT, ROTATED = ("xyxy", "xywh", "cxcywh"), ("xywhr", "cxcywhr", "xyxyxyxy")
TIMESTAMP = 1_700_000_000_000_000_001
each_dtype = pytest.mark.parametrize("dtype", FLOATS + INTEGERS[:-1], ids=str)


def corners_of(box, fmt):
    a, b, c, d = map(Fraction, box)
    if fmt == "cxcywh":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, a + c, b + d) if fmt == "xywh" else (a, b, c, d)


def written_as(corners, fmt):
    x1, y1, x2, y2 = corners
    if fmt == "cxcywh":
        return (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    return (x1, y1, x2 - x1, y2 - y1) if fmt == "xywh" else corners


def area(corners):
    return (corners[2] - corners[0]) * (corners[3] - corners[1])


def overlaps(a, b):
    """The IoU and the generalized one."""
    shared = [max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1)]
    union = area(a) + area(b) - shared[0] * shared[1]
    hull = area([*map(min, a[:2], b[:2]), *map(max, a[2:], b[2:])])
    return shared[0] * shared[1] / union, shared[0] * shared[1] / union - 1 + union / hull


def far_boxes(dtype):
    """From the ends of the dtype, or as near them as any dtype can hold the results."""
    if dtype == torch.int64:
        return tensor([[TIMESTAMP, -TIMESTAMP, TIMESTAMP + 11, 7 - TIMESTAMP], [3, 4, 8, 9]])
    if dtype.is_floating_point:
        high = torch.finfo(dtype).max * (1 if dtype == torch.float16 else 0.25)
        return tensor([[-high, 1, high, 3], [high / 2, 0.5, high, 1]], dtype=dtype)
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return tensor(
        [[low, low, high, high], [high, high, low, 9], [100, 99, high, high]], dtype=dtype
    )


def assert_exact(actual, expected):
    if not actual.is_floating_point():
        assert actual.flatten().tolist() == expected
        return
    exact = tensor([float(each) for each in expected], dtype=torch.float64)
    rtol = torch.finfo(actual.dtype).eps
    torch.testing.assert_close(actual.double().flatten(), exact, rtol=rtol, atol=0)


def in_each_mode(function, *examples):
    return function, trace(function, examples, check_trace=False)


@each_dtype
@pytest.mark.parametrize("in_fmt, out_fmt", list(itertools.permutations(UPRIGHT, 2)))
def test_box_convert(dtype, in_fmt, out_fmt):
    boxes = far_boxes(dtype)
    expected = [x for box in boxes.tolist() for x in written_as(corners_of(box, in_fmt), out_fmt)]
    assert_exact(ops.box_convert(boxes, in_fmt, out_fmt), expected)
    # A graph has one dtype for all values.
    boxes = boxes.float() if dtype == torch.float16 else boxes
    assert_exact(script(ops.box_convert)(boxes, in_fmt, out_fmt), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_keep_their_dtype_where_the_result_fits(dtype):
    boxes = tensor([[40_960, 0, 49_152, 8]], dtype=dtype)
    for convert in ops.box_convert, script(ops.box_convert):
        centred = convert(boxes, "xyxy", "cxcywh")
        assert (centred.dtype, centred.tolist()) == (dtype, [[45_056, 4, 8192, 8]])
    assert ops.clip_boxes_to_image(boxes, (4, 70_001)).dtype == dtype


def test_centre_does_not_overflow():
    assert_exact(
        ops.box_convert(tensor([100, 100, 200, 200], dtype=torch.uint8), "xyxy", "cxcywh"),
        [150, 150, 100, 100],
    )
    assert_exact(
        ops.box_convert(tensor([2.0, 0, 3, 0]) * 2.0**126, "xyxy", "cxcywh"),
        [5 * 2**125, 0, 2**126, 0],
    )


@each_dtype
@pytest.mark.parametrize("fmt", UPRIGHT)
def test_box_area(dtype, fmt):
    boxes = far_boxes(dtype)
    boxes = boxes[
        [abs(area(corners_of(box, fmt))) < 2**63 or dtype in FLOATS for box in boxes.tolist()]
    ]
    expected = [area(corners_of(box, fmt)) for box in boxes.tolist()]
    assert_exact(ops.box_area(boxes, fmt), expected)
    assert_exact(script(ops.box_area)(boxes, fmt), expected)


@pytest.mark.parametrize(
    "function, box, dtype",
    [
        (lambda x: ops.box_area(x), [0, 0, 2**32, 2**31], torch.int64),
        (lambda x: ops.box_area(x), [-(2**31)] * 2 + [2**31 - 1] * 2, torch.int32),
        (lambda x: ops.box_convert(x, "xywh", "xyxy"), [2**63 - 1, 0, 1, 1], torch.int64),
        (lambda x: ops.box_convert(x, "cxcywhr", "xywhr"), [-(2**63), 0, 4, 4, 0], torch.int64),
    ],
)
def test_result_that_no_integer_holds_is_an_error(function, box, dtype):
    boxes = tensor([box], dtype=dtype)
    with pytest.raises(ValueError, match=r"opwheel::box_\w+: boxes give .*e\+1.* not fit int64"):
        function(boxes)
    with pytest.raises(RuntimeError, match="out of"):
        trace(function, torch.ones_like(boxes))(boxes)


@each_dtype
def test_clip_boxes_to_image(dtype):
    boxes = far_boxes(dtype)
    for size in (5, 2051), (70_001, 2**40):
        limits = itertools.cycle(size[::-1])
        expected = [min(max(x, 0), limit) for x, limit in zip(boxes.flatten().tolist(), limits)]
        assert_exact(ops.clip_boxes_to_image(boxes, size), expected)


@each_dtype
def test_remove_small_boxes(dtype):
    boxes = far_boxes(dtype)
    for least in 0, 2.0001, 7, 200, 2.0**32 - 1.5, 2.0**32 - 0.5:
        sides = [written_as(corners_of(box, "xyxy"), "xywh")[2:] for box in boxes.tolist()]
        expected = [i for i, pair in enumerate(sides) if min(pair) >= least]
        assert ops.remove_small_boxes(boxes, least).tolist() == expected


def overlapping_boxes(dtype, fmt):
    """Sets of boxes at several places or in several units, with an odd side among them."""
    boxes = [[0, 0, 10, 10], [5, 5, 15, 15] if fmt == "xyxy" else [5, 5, 11, 9]]
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        units = 1, 2.0 ** (torch.tensor(limits.max, dtype=torch.float64).log2().round().item() - 4)
        return [(tensor(boxes).double() * unit).to(dtype) for unit in (*units, limits.tiny * 4)]
    limits, moves = torch.iinfo(dtype), tensor([1, 1, fmt == "xyxy", fmt == "xyxy"])
    starts = limits.min, limits.max - 15, limits.max // 5, 0
    return [torch.cat([tensor(boxes) + start * moves for start in starts]).to(dtype)]


def assert_overlaps(actual, boxes1, boxes2, fmt, which):
    first, second = ([corners_of(box, fmt) for box in each.tolist()] for each in (boxes1, boxes2))
    exact = tensor(
        [[float(overlaps(a, b)[which]) for b in second] for a in first], dtype=torch.float64
    )
    rtol = RTOL[actual.dtype]
    # The generalized IoU is a difference of terms of about 1.
    torch.testing.assert_close(actual.double(), exact, rtol=rtol, atol=rtol * which / 10)


@each_dtype
@pytest.mark.parametrize("fmt", UPRIGHT)
def test_box_iou(dtype, fmt):
    for boxes in overlapping_boxes(dtype, fmt):
        for function in in_each_mode(lambda a, b: ops.box_iou(a, b, fmt), boxes[:1] * 0, boxes * 0):
            assert_overlaps(function(boxes, boxes), boxes, boxes, fmt, 0)
        assert_overlaps(script(ops.box_iou)(boxes, boxes, fmt), boxes, boxes, fmt, 0)


@each_dtype
def test_generalized_box_iou(dtype):
    for boxes in overlapping_boxes(dtype, "xyxy"):
        traced = in_each_mode(ops.generalized_box_iou, boxes[:1] * 0, boxes * 0)
        for function in *traced, script(ops.generalized_box_iou):
            assert_overlaps(function(boxes, boxes), boxes, boxes, "xyxy", 1)


@pytest.mark.parametrize("unit", [1, 2.0**66, 2.0**-83])
def test_generalized_box_iou_of_many_pairs(unit):
    boxes = (tensor([[0, 0, 10, 10], [5, 5, 15, 15]]) * float(unit)).repeat(200, 1)
    result = ops.generalized_box_iou(boxes, boxes)
    assert_overlaps(result[-2:, -2:], boxes[:2], boxes[:2], "xyxy", 1)


def test_generalized_box_iou_of_large_integers():
    boxes = tensor([[0, 0, 10, 10], [5, 5, 15, 15]]) + 5 * 10**8
    assert ops.generalized_box_iou(*boxes.split(1)).item() == pytest.approx(-0.07937, abs=1e-5)


@pytest.mark.parametrize("unit", [2.0**66, 2.0**-83])
def test_gradient_of_generalized_box_iou_in_any_unit(unit):
    def gradient(boxes):
        boxes.requires_grad_()
        return torch.autograd.grad(ops.generalized_box_iou(boxes[:1], boxes[1:]).sum(), boxes)[0]

    boxes = tensor([[0.0, 0, 10, 10], [5, 4, 15, 17], [20, 1, 22, 3]])
    torch.testing.assert_close(gradient(boxes * unit) * unit, gradient(boxes))


@pytest.mark.parametrize("fmt", UPRIGHT)
def test_int64_beside_a_float(fmt):
    moves = tensor([1, 1, fmt == "xyxy", fmt == "xyxy"]) * 2**60
    integers, floats = (
        tensor([[3, 5, 20, 31]]) + moves,
        (tensor([[0, 0, 256, 512]]) + moves).double(),
    )
    for pair in (integers, floats), (floats, integers):
        assert_overlaps(ops.box_iou(*pair, fmt), *pair, fmt, 0)
        if fmt == "xyxy":
            assert_overlaps(ops.generalized_box_iou(*pair), *pair, fmt, 1)


def turned_box(fmt, x, y):
    """A quarter turn, which leaves whole numbers. The centre is (x, y)."""
    return {
        "cxcywhr": [x, y, 40, 20, 90],
        "xywhr": [x - 10, y + 20, 40, 20, 90],
        "xyxyxyxy": [x - 10, y + 20, x - 10, y - 20, x + 10, y - 20, x + 10, y + 20],
    }[fmt]


@pytest.mark.parametrize("dtype", INTEGERS[:-1], ids=str)
@pytest.mark.parametrize("in_fmt, out_fmt", list(itertools.permutations(ROTATED, 2)))
def test_rotated_integers(dtype, in_fmt, out_fmt):
    limits = torch.iinfo(dtype)
    # A centre may lie so near the end that the corners are beyond it.
    margin = 0 if in_fmt == "cxcywhr" and dtype != torch.int64 else 20
    x, y = limits.max - margin, limits.min + margin
    boxes = tensor([turned_box(in_fmt, x, y), turned_box(in_fmt, x - 10, y)], dtype=dtype)
    for convert in ops.box_convert, script(ops.box_convert):
        assert convert(boxes, in_fmt, out_fmt)[0].tolist() == turned_box(out_fmt, x, y)
    assert ops.box_iou(boxes, boxes, in_fmt)[0].tolist() == pytest.approx([1, 1 / 3])


@pytest.mark.parametrize("unit", [2.0**66, 2.0**-83])
def test_sides_of_rotated_corners_in_any_unit(unit):
    corners = tensor(turned_box("xyxyxyxy", 0, 0)) * unit
    expected = [-10 * unit, 20 * unit, 40 * unit, 20 * unit, 90]
    assert ops.box_convert(corners, "xyxyxyxy", "xywhr").tolist() == pytest.approx(
        expected, abs=0, rel=1e-6
    )


def test_traces_follow_sizes():
    def model(image, boxes):
        side = image.size(2) // 2
        return (
            ops.clip_boxes_to_image(boxes, image.shape[2:]),
            ops.clip_boxes_to_image(boxes.to(torch.uint8), image.shape[2:]),
            ops.box_area(boxes),
            ops.remove_small_boxes(boxes, side),
            ops.box_iou(boxes.expand(image.size(1), -1, -1), boxes, "cxcywh"),
            ops.generalized_box_iou(boxes, boxes[1:]),
            ops.roi_align(image, [boxes, boxes[1:]], 2),
        )

    def inputs(count, *size):
        corner = torch.rand(count, 2) * 9
        return torch.randn(2, *size), torch.cat([corner, corner + torch.rand(count, 2) * 9 + 1], 1)

    others = inputs(30, 3, 11, 8)
    torch.testing.assert_close(trace(model, inputs(3, 2, 4, 5))(*others), model(*others))


def test_one_traced_size_serves_both_axes():
    def model(image):
        return ops.roi_align(image, torch.ones(1, 5) * tensor([0, 0, 0, 2, 2]), image.size(2))

    image = torch.randn(1, 1, 3, 3)
    assert torch.equal(trace(model, image)(image), model(image))

"""Corner cases of nms and the box helpers, with the right values written out."""

import math

import pytest
import torch
from torch import tensor

from opwheel import ops

NAN, INF = math.nan, math.inf
SQUARE = [0.0, 0, 10, 10]


def kept(boxes, scores, iou_threshold, dtype=torch.float32):
    return ops.nms(tensor(boxes, dtype=dtype), tensor(scores, dtype=dtype), iou_threshold).tolist()


@pytest.mark.parametrize("count", [3, 200])
def test_nms_is_stable_on_ties(count):
    assert kept([SQUARE] * count, [1] * count, 0.2) == [0]
    assert kept([SQUARE] * count, [-0.0] + [0.0] * (count - 1), 1) == list(range(count))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("padding", [0, 100])
def test_nms_ranks_nan_first(dtype, padding):
    scores = [-INF, 1, -NAN, INF, -1, NAN] + [-INF] * padding
    assert kept([SQUARE] * len(scores), scores, 1, dtype)[:6] == [2, 5, 3, 1, 4, 0]


def test_nms_suppresses_only_above_the_threshold(isa):
    half = [SQUARE, [0, 0, 10, 5]]
    assert kept(half, [2, 1], 0.5) == [0, 1]
    assert kept(half, [2, 1], 0.5 - 1e-12) == [0]
    # A tenth is a little more in float32 than in the threshold's float64.
    assert kept([SQUARE, [0, 0, 10, 1]], [2, 1], 0.1) == [0]
    assert kept(half, [2, 1], NAN) == [0, 1]


def test_nms_keeps_nan_and_empty_boxes(isa):
    boxes = [SQUARE, [NAN, 0, 10, 10], [5, 5, 5, 5], [5, 5, 5, 5], [0, 0, 10, NAN], SQUARE]
    assert kept(boxes, [6, 5, 4, 3, 2, 1], 0.1) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("unit", [2.0**70, 2.0**-80])
def test_nms_decides_alike_in_any_unit(isa, unit):
    """Whole coordinates give IoUs at the thresholds, which must round as they do in range."""
    corner, size = torch.randint(20, (400, 2)).float(), torch.randint(1, 20, (400, 2))
    boxes, scores = torch.cat([corner, corner + size], 1), torch.rand(400)
    # One tiny coordinate is enough to send a box another way.
    nudged = torch.cat([corner.clamp(min=2.0**-100), corner + size], 1)
    for threshold in 0.1, 0.2, 1 / 3, 0.5, -1:
        expected = ops.nms(boxes, scores, threshold)
        assert torch.equal(ops.nms(boxes * unit, scores, threshold), expected)
        assert torch.equal(ops.nms(nudged, scores, threshold), expected)


def test_float16_nms_does_not_overflow():
    assert kept([[0, 0, 400, 400], [10, 10, 410, 410]], [0.9, 0.8], 0.5, torch.float16) == [0]


def test_nms_of_many_identical_boxes():
    boxes = tensor(SQUARE).repeat(400_000, 1)
    assert ops.nms(boxes, torch.arange(400_000.0), 0.5).tolist() == [399_999]


def test_empty_list_of_boxes():
    assert ops.batched_nms(tensor([]), tensor([]), tensor([]), 0.5).tolist() == []


def test_batched_nms_takes_floating_classes():
    boxes, scores = tensor([SQUARE] * 4), tensor([4.0, 3, 2, 1])
    assert ops.batched_nms(boxes, scores, tensor([0.0, -0.0, 0.5, 0.25]), 0.5).tolist() == [0, 2, 3]


def test_rotated_iou_by_hand():
    square = [0.0, 0, 2, 2, 0]
    others = [square, [0, 0, 2, 2, 90], [0, 0, 2, 2, 45], [1, 0, 2, 2, -720], [2, 0, 2, 2, 180]]
    others += [[0, 0, 1, 1, 30], [0, 0, -2, -2, 0]]
    ious = ops.box_iou_rotated(tensor([square]), tensor(others))[0]
    assert ious.tolist() == pytest.approx([1, 1, 0.5**0.5, 1 / 3, 0, 0.25, 1], rel=1e-6, abs=0)


def test_positive_angles_turn_anticlockwise_with_y_down():
    stick, spots = (
        tensor([[0.0, 0, 10, 1, 45]]),
        tensor([[3, -3, 0.5, 0.5, 0], [3, 3, 0.5, 0.5, 0]]),
    )
    assert ops.box_iou_rotated(stick, spots)[0].tolist() == pytest.approx([0.025, 0])


def test_rotated_box_with_itself_and_its_near_copies():
    boxes = torch.rand(2000, 1, 5) * tensor([1e4, 1e4, 100, 100, 720]) + tensor([0, 0, 1, 1, -360])
    for nudge in 0, 1e-9, 180:
        others = boxes.double() + tensor([0, 0, 0, 0, nudge]).double()
        ious = ops.box_iou_rotated(boxes, others)
        assert 1 - 1e-7 < ious.min() <= ious.max() <= 1


def test_improper_rotated_boxes_overlap_nothing_and_are_kept():
    proper = [0.0, 0, 4, 4, 10]
    boxes = [[*proper[:i], bad, *proper[i + 1 :]] for i in range(5) for bad in (NAN, INF)]
    boxes = tensor([proper, *boxes, [0, 0, 0, 4, 0], [0, 0, -4, 4, 0], proper], requires_grad=True)
    ious = ops.box_iou_rotated(boxes[1:-1], boxes)
    ious.sum().backward()
    assert ious.count_nonzero() == boxes.grad.count_nonzero() == 0
    assert ops.nms_rotated(boxes, -torch.arange(14.0), 0.1).tolist() == list(range(13))


@pytest.mark.parametrize("iou_threshold", [0, 0.25, 0.5, 1])
def test_nms_rotated_by_quarter_turns_is_nms(iou_threshold):
    centre, size = torch.randint(20, (500, 2)).float(), torch.randint(1, 9, (500, 2)).float()
    scores, turns = torch.randint(50, (500,)).float(), torch.randint(-4, 5, (500, 1))
    rotated = torch.cat([centre, torch.where(turns % 2 == 1, size.flip(1), size), turns * 90.0], 1)
    expected = ops.nms(torch.cat([centre - size / 2, centre + size / 2], 1), scores, iou_threshold)
    assert torch.equal(ops.nms_rotated(rotated, scores, iou_threshold), expected)


@pytest.mark.parametrize("iou_threshold, shift", [(0.0, 3), (0.5, 1), (1.0, 0)])
def test_detectron2_s_nms_suppresses_at_the_threshold_on_a_cpu(iou_threshold, shift, pytestconfig):
    boxes = tensor([[0.0, 0, 3, 1, 0], [shift, 0, 3, 1, 0]])
    assert ops.box_iou_rotated(boxes, boxes)[0, 1] == iou_threshold
    arguments = boxes, tensor([2.0, 1]), iou_threshold
    assert ops.nms_rotated(*arguments).tolist() == [0, 1]
    kept = torch.ops.detectron2.nms_rotated(*arguments)
    assert kept.tolist() == ([0, 1] if pytestconfig.option.device else [0])


def test_iou_is_best_where_boxes_coincide():
    boxes = tensor([SQUARE], requires_grad=True)
    ops.box_iou(boxes, tensor([SQUARE])).sum().backward()
    assert boxes.grad.abs().max() < 1e-7


def test_box_helpers_by_hand():
    boxes = tensor([[-1.0, 2, 5, 4], [1, 1, 2, 9]])
    assert ops.box_area(boxes).tolist() == [12, 8]
    assert ops.box_area(boxes.half() * 100).tolist() == [120_000, 80_000]
    assert ops.box_convert(boxes, "xyxy", "cxcywh").tolist() == [[2, 3, 6, 2], [1.5, 5, 1, 8]]
    assert ops.clip_boxes_to_image(boxes, (5, 4)).tolist() == [[0, 2, 4, 4], [1, 1, 2, 5]]
    assert ops.remove_small_boxes(boxes, 2).tolist() == [0]
    assert ops.generalized_box_iou(boxes[:1], boxes)[0].tolist() == pytest.approx(
        [1, 2 / 18 - 30 / 48]
    )
    corners = ops.box_convert(tensor([0.0, 0, 4, 2, 90]), "cxcywhr", "xyxyxyxy")
    assert corners.tolist() == pytest.approx([-1, 2, -1, -2, 1, -2, 1, 2], abs=1e-6)


@pytest.mark.parametrize(
    "call, pattern",
    [
        (
            lambda boxes: ops.box_area(boxes[:, :3]),
            r"box_area: boxes must .* but has shape \[1, 3\]",
        ),
        (lambda boxes: ops.box_area(boxes, "yxyx"), "box_area: fmt must be .* but is 'yxyx'"),
        (lambda boxes: ops.box_convert(boxes, "yxyx", "xyxy"), "box_convert: a format .* 'yxyx'"),
        (lambda boxes: ops.clip_boxes_to_image(boxes[:, :3], (1, 1)), "clip_boxes_to_image: boxes"),
        (lambda boxes: ops.box_convert(boxes, "xyxy", "xywhr"), "box_convert: out_fmt is 'xywhr'"),
        (lambda boxes: ops.box_iou(boxes, boxes, "xywhr"), r"box_iou: boxes1 must .* \[..., 5\]"),
    ],
)
def test_box_helpers_refuse_bad_input(call, pattern):
    with pytest.raises(ValueError, match=f"opwheel::{pattern}"):
        call(tensor([SQUARE]))


def test_iou_of_large_integers():
    boxes = tensor([[0, 0, 10, 10], [5, 5, 20, 30]]) + 2**26
    assert ops.box_iou(boxes, boxes)[0].tolist() == pytest.approx([1, 25 / 450])


def test_helpers_take_further_columns():
    scored = tensor([[*SQUARE, 0.9], [0, 0, 1, 3, 0.5]])
    assert ops.box_area(scored).tolist() == [100, 3]
    assert ops.remove_small_boxes(scored, 2).tolist() == [0]
    assert ops.clip_boxes_to_image(tensor([SQUARE * 2]), (1, 2)).tolist() == [[0, 0, 2, 1] * 2]
    assert ops.clip_boxes_to_image(tensor([]), (1, 2)).tolist() == []


def test_box_that_is_upside_down_has_180_degrees():
    corners = tensor([4.0, 2, 0, 2, 0, 0, 4, 0])
    assert ops.box_convert(corners, "xyxyxyxy", "xywhr").tolist() == [4, 2, 4, 2, 180]


@pytest.mark.parametrize("degrees", [0, 90, 30, 45])
def test_rotated_sides_that_coincide_share_their_gradient_as_upright_ones_do(degrees):
    pair = torch.tensor([[1.0, 1, 3, 3], [0, 1, 1, 3]], dtype=torch.float64, requires_grad=True)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centres = pair[:, :2] @ pair.new_tensor([[cos, -sin], [sin, cos]])
    turned = torch.cat([centres, pair[:, 2:], pair.new_full((2, 1), degrees)], 1)
    ious = ops.box_iou_rotated(*turned.split(1)), ops.box_iou(*pair.split(1), "cxcywh")
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), pair) for each in ious))

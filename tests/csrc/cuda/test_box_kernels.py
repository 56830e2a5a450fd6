import math

import pytest
import torch

from contract.box_cases import detections, rotated, upright
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel
STRIPE = 1024
WIDE = [torch.float32, torch.float64]


def with_awkward_values(tensor, share=0.01):
    for value in math.nan, math.inf, -math.inf, 0.0, -0.0:
        tensor[torch.rand(tensor.shape) < share] = value
    return tensor


def tied_scores(count, dtype=torch.float32):
    return with_awkward_values(torch.randint(-20, 20, [count]).to(dtype))


def whole_boxes(count, extent, dtype=torch.float32):
    """Many of their IoUs are exactly a half, a tenth or another simple fraction."""
    corner = torch.randint(extent, [count, 2])
    return torch.cat([corner, corner + torch.randint(1, 6, [count, 2])], 1).to(dtype)


def turned(dtype, *shape, extent=60):
    return rotated(dtype, torch.rand(shape) * 720 - 360, extent)


@pytest.mark.parametrize("count", [31, 32, 33, STRIPE - 1, STRIPE, STRIPE + 1, 2 * STRIPE + 70])
@pytest.mark.parametrize("dtype", WIDE)
def test_nms_around_the_edges_of_stripes(count, dtype):
    boxes = with_awkward_values(detections(dtype, count, None, 4 * count**0.5)["boxes"], 0.002)
    (kept,) = assert_as_on_cpu(OPS.nms, boxes, tied_scores(count, dtype), 0.2)
    assert 1 < len(kept) < count


@pytest.mark.parametrize("threshold", [0.5, 0.5 - 1e-12, 0.1, 1 / 3, 0, -1e-60, 1, math.nan])
def test_nms_rounds_against_the_threshold_as_the_cpu_does(threshold):
    boxes = with_awkward_values(whole_boxes(STRIPE + 200, 25), 0.001)
    assert_as_on_cpu(OPS.nms, boxes, tied_scores(len(boxes), torch.float64), threshold)


def test_nms_of_a_chain_in_which_each_box_frees_the_next_but_one():
    count = 2 * STRIPE + 5
    boxes = torch.tensor([0.0, 0, 3, 1]) + torch.arange(count)[:, None] * torch.tensor([1, 0, 1, 0])
    assert OPS.nms(boxes, -boxes[:, 0], 0.4).tolist() == list(range(0, count, 2))


@pytest.mark.parametrize("spots", [1, 15, 16, 40, 100, 300])
def test_nms_with_few_or_many_kept_and_a_stripe_that_is_all_suppressed(spots):
    spot = torch.cat([torch.arange(2 * STRIPE) % spots, torch.arange(150) // 2])
    boxes = torch.tensor([0.0, 0, 1, 1]) + 2 * spot[:, None]
    (kept,) = assert_as_on_cpu(OPS.nms, boxes, torch.zeros(len(boxes)), 0.5)
    assert len(kept) == max(spots, 75)


@pytest.mark.parametrize(
    "labels",
    [
        torch.tensor([7]),
        torch.arange(3),
        torch.arange(600),
        # These all fall into one bucket.
        torch.tensor([0, -1, 257, 257 << 32]),
        torch.tensor([0.0, -0.0, 0.5, 1, math.nan, math.inf]),
    ],
    ids=["one", "few", "more than buckets", "colliding", "floating"],
)
def test_batched_nms(labels):
    count = 2 * STRIPE + 300
    idxs = labels[torch.randint(len(labels), [count])]
    (kept,) = assert_as_on_cpu(
        OPS.batched_nms, whole_boxes(count, 12), tied_scores(count), idxs, 0.25
    )
    assert len(kept) < count


def test_batched_nms_of_classes_that_end_with_their_stripes():
    idxs = torch.arange(3 * STRIPE) % 3
    kept = OPS.batched_nms(whole_boxes(1, 5).repeat(len(idxs), 1), -idxs.float(), idxs, 0.5)
    assert kept.tolist() == [0, 1, 2]


@pytest.mark.parametrize("threshold", [0.3, 0, -0.5])
@pytest.mark.parametrize("dtype", WIDE)
def test_nms_rotated(threshold, dtype):
    boxes = with_awkward_values(turned(dtype, STRIPE + 300, extent=200), 0.002)
    assert_as_on_cpu(OPS.nms_rotated, boxes, tied_scores(len(boxes)), threshold)


@pytest.mark.parametrize("threshold", [0.1, 0.5, 1 / 3])
def test_nms_rotated_rounds_against_the_threshold_as_the_cpu_does(threshold):
    low, high = whole_boxes(400, 15).chunk(2, 1)
    boxes = torch.cat([(low + high) / 2, high - low, torch.randint(-4, 5, [400, 1]) * 90], 1)
    assert_as_on_cpu(OPS.nms_rotated, boxes, tied_scores(400), threshold)


# Batches, rows and columns. A long side against a short one makes the gradient's sums go in chunks.
SHAPES = [(1, 1, 1), (1, 97, 131), (3, 2, 2100), (2, 2100, 3), (1, 1, 9000), (500, 3, 2), (2, 0, 5)]


@pytest.mark.parametrize("batches, rows, columns", SHAPES)
@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("op, draw", [("box_iou", upright), ("box_iou_rotated", turned)])
def test_ious_and_their_gradients(op, draw, dtype, batches, rows, columns):
    boxes = draw(dtype, batches, rows), draw(dtype, batches, columns)
    (ious,) = assert_as_on_cpu(getattr(OPS, op), *boxes, exact=op == "box_iou")
    assert_as_on_cpu(getattr(OPS, f"_{op}_backward"), torch.randn_like(ious), *boxes)


@pytest.mark.parametrize("op", ["box_iou", "box_iou_rotated"])
def test_ious_of_awkward_boxes(op):
    """Upright ones touch and share edges. A weight of 0 hides a pair whose gradient is NaN."""
    sets = [whole_boxes(n, 8) if op == "box_iou" else turned(torch.float32, n) for n in (70, 45)]
    boxes = [with_awkward_values(each) for each in sets]
    (ious,) = assert_as_on_cpu(getattr(OPS, op), *boxes)
    for weights in torch.randn_like(ious), torch.randn_like(ious) * ious.isfinite():
        assert_as_on_cpu(getattr(OPS, f"_{op}_backward"), weights, *boxes)

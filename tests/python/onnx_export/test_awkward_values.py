"""Values on which ONNX's own operators and ours would part ways."""

import pytest
import torch

from contract.case import ints
from opwheel import ops
from support.exporting import assert_exports, each_exporter, export

NAN, INF = float("nan"), float("inf")


def sprinkled(values, *specials):
    """About half of them are replaced."""
    drawn = torch.tensor(specials, dtype=values.dtype)[torch.randint(len(specials), values.shape)]
    return torch.where(torch.rand(values.shape) < 0.5, drawn, values)


@each_exporter
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
def test_extremes_of_nan_infinity_and_the_ends_of_the_range(dynamo, dtype):
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    specials = [NAN, INF, -INF] if dtype.is_floating_point else [2**31, 2**32 + 1, -(2**31) - 1]

    def model(src, index, initial):
        ptr, columns = ops.ind2ptr(index, initial.size(0)), torch.arange(src.size(0))
        return (
            ops.scatter_max(src, index, 0),
            ops.scatter_min(src, index, 0, initial.clone()),
            ops.segment_min_coo(src, index),
            ops.segment_max_csr(src, ptr),
            torch.ops.opwheel.spmm_min(ptr, columns, None, src),
        )

    def inputs(members, groups):
        src, initial = (
            sprinkled(torch.randint(3, (rows, 9)).to(dtype), limits.min, limits.max, *specials)
            for rows in (members, groups)
        )
        return src, torch.randint(groups, (members,)).sort().values, initial

    assert_exports(model, inputs(6, 4), [inputs(90, 60)], dynamo)


@each_exporter
def test_softmax_of_nan_and_infinity(dynamo):
    def inputs(rows):
        src = sprinkled(torch.randn(rows, 7), NAN, INF, -INF, -INF, 1e30, 0, 1)
        return src, torch.randint(rows, (rows // 2,)).sort().values

    assert_exports(ops.softmax_csr, inputs(8), [inputs(80)], dynamo)


def odd_boxes(count, dtype=torch.float32):
    """Many are inverted, flat, equal, or not finite."""
    boxes = torch.randint(6, (count, 4)).to(dtype)
    boxes[::7, 2], boxes[1::9, 0], boxes[2::11, 3] = NAN, -INF, INF
    return boxes


@each_exporter
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms_of_odd_boxes_and_scores(dynamo, dtype):
    def model(boxes, scores, labels):
        # Whole coordinates give IoUs of exactly these.
        kept = [ops.nms(boxes, scores, threshold) for threshold in (0.5, 0.2, 0.0, 7.0)]
        return kept, ops.batched_nms(boxes, scores, labels, 0.25)

    def inputs(count):
        scores = sprinkled(torch.randn(count), NAN, INF, -INF, 0.0, -0.0, 1)
        return odd_boxes(count, dtype), scores, sprinkled(torch.zeros(count), NAN, 0.5, -0.0)

    exported = assert_exports(model, inputs(5), [inputs(600), inputs(0)], dynamo)
    assert ("NonMaxSuppression" in exported.operators) == (dtype == torch.float32)


@each_exporter
def test_batched_nms_keeps_small_boxes_apart_in_a_large_class(dynamo):
    """Adding label * extent to the coordinates would make these two one."""
    boxes = torch.tensor([[0, 0, 0.01, 0.01], [0.01, 0.01, 0.02, 0.02], [0, 0, 4000, 4000]])
    inputs = boxes, torch.tensor([3.0, 2, 1]), ints(9000, 9000, 0)
    exported = export(lambda *each: ops.batched_nms(*each, 0.1), inputs, dynamo)
    assert exported(*inputs)[0].tolist() == [0, 1, 2]


@each_exporter
def test_pooling_of_odd_rois(dynamo):
    def model(features, boxes, holes):
        return (
            [ops.roi_align(features, [boxes], (2, 3), 1.5, -1, flag) for flag in (True, False)],
            ops.roi_align(features, [boxes], 2, 1.5, 2, True),
            torch.ops.opwheel.roi_pool(holes, torch.nn.functional.pad(boxes, (1, 0)), 1.5, 3, 2),
        )

    def inputs(count, *size):
        features = torch.randn(1, 3, *size)
        return features, odd_boxes(count) - 1, sprinkled(features.round(), NAN, -INF, INF)

    assert_exports(model, inputs(4, 5, 6), [inputs(200, 7, 4), inputs(0, 3, 3)], dynamo)


@each_exporter
def test_deform_conv2d_with_offsets_that_are_not_finite(dynamo):
    weight = torch.randn(4, 3, 3, 3)

    def inputs(images, height, width):
        offset = torch.randn(images, 18, height, width)
        return torch.randn(images, 3, height, width), sprinkled(offset, NAN, INF, -1e30, -1, 1)

    def model(image, offset):
        return ops.deform_conv2d(image, offset, weight, padding=1)

    assert_exports(model, inputs(2, 4, 5), [inputs(3, 6, 4)], dynamo)


@each_exporter
def test_cosine_of_zero_vectors(dynamo):
    def inputs(count):
        points = torch.randn(count, 3)
        points[::4] = 0
        return (points,)

    assert_exports(lambda x: ops.knn_graph(x, 3, cosine=True), inputs(6), [inputs(11)], dynamo)


@each_exporter
def test_fps_starts_at_random(dynamo):
    def inputs(*sizes):
        return torch.rand(sum(sizes), 3), torch.arange(2).repeat_interleave(ints(*sizes))

    exported = export(lambda points, batch: ops.fps(points, batch, 0.25), inputs(5, 6), dynamo)
    points, batch = inputs(16, 8)
    runs = [exported(points, batch)[0] for _ in range(400)]
    assert {int(each[0]) for each in runs} == set(range(16))
    assert {int(each[4]) for each in runs} == set(range(16, 24))
    for picked in runs[:5]:
        start = int(picked[0])
        from_there = ops.fps(points[:16].roll(-start, 0), ratio=0.25, random_start=False)
        assert picked[:4].tolist() == ((from_there + start) % 16).tolist()

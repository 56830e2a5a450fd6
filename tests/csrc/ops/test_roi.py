"""Corner cases of the roi ops, with the right values written out."""

import math

import numpy
import pytest
import torch
from torch import tensor

from opwheel import ops

NAN, INF = math.nan, math.inf
NOT_FINITE = [[NAN, 0, 3, 3], [0, 0, 3, NAN], [0, 0, INF, 3], [-INF, -INF, INF, INF]]
POOLINGS = [ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool]


@pytest.mark.parametrize("sampling_ratio", [-1, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("corners", [*NOT_FINITE, [-3e38, 0, 3e38, 3]])
def test_roi_that_is_not_finite_gives_zeros(corners, sampling_ratio, aligned):
    image = torch.ones(1, 5, 4, 4, requires_grad=True)
    result = ops.roi_align(image, tensor([[0, *corners]]), 2, 1.0, sampling_ratio, aligned)
    result.sum().backward()
    assert result.count_nonzero() == 0
    assert image.grad.count_nonzero() == 0


@pytest.mark.parametrize("reach", [1e3, 1e6, 1e9])
def test_huge_roi_costs_no_more_than_the_image(reach):
    rois = tensor([[0, -reach, -reach, reach, reach]], dtype=torch.float64)
    result = ops.roi_align(torch.ones(1, 1, 8, 8, dtype=torch.float64), rois, 1)
    # Of the samples, a pixel apart, 9 by 9 lie within a pixel of the image.
    assert result.item() == pytest.approx(81 / (2 * reach) ** 2, rel=1e-9, abs=0)


def test_roi_at_the_end_of_float32():
    result = ops.roi_align(torch.ones(1, 1, 8, 8), tensor([[0, -1e30, -1e30, 1e30, 1e30]]), 7)
    assert result.count_nonzero() == 0


def test_roi_that_is_wider_than_the_range_of_float32():
    result = ops.roi_pool(torch.ones(1, 1, 4, 4), tensor([[0, -3e38, 0, 3e38, 3]]), (1, 2))
    assert result.flatten().tolist() == [0, 1]


def test_boxes_as_a_list():
    images, boxes = torch.randn(3, 2, 6, 6), torch.rand(3, 4) * 5
    rois = torch.cat([tensor([[0.0], [2], [2]]), boxes], 1)
    as_list = ops.roi_align(images, [boxes[:1], boxes[:0], boxes[1:]], (2, 3))
    assert torch.equal(as_list, ops.roi_align(images, rois, [2, 3]))
    assert ops.roi_align(images, [], 2).shape == (0, 2, 2, 2)
    with pytest.raises(ValueError, match=r"boxes\[1\] must have shape \[K, 4\], but .* \[3, 5\]"):
        ops.roi_align(images, [boxes, rois], 2)
    with pytest.raises(
        ValueError, match=r"output_size must be one or two ints, but is \[1, 2, 3\]"
    ):
        ops.roi_align(images, rois, (1, 2, 3))


def test_bfloat16_boxes_reach_every_image():
    images = (torch.arange(300) % 2).view(300, 1, 1, 1).bfloat16()
    result = ops.roi_align(images, [tensor([[0, 0, 1, 1]]).bfloat16()] * 300, 1)
    assert result.tolist() == images.tolist()


def test_list_of_integer_boxes_keeps_the_digits_of_a_float64_map():
    boxes, image = (
        tensor([[2**26 + 1, 0, 2**26 + 1, 0]]),
        torch.arange(2.0).double().view(1, 1, 1, 2),
    )
    # The box lies just past the half that rounds to the second pixel, and in float32 before it.
    assert ops.roi_pool(image, [boxes], 1, 0.5 / (2**26 + 0.5)).item() == 1


def test_batch_index_is_not_rounded_to_another_image():
    rois = tensor([[2**24 + 1, 0, 0, 1, 1]], dtype=torch.float64)
    with pytest.raises(RuntimeError, match=r"roi_align: rois .* batch size is 16777218"):
        ops.roi_align(torch.zeros(2**24 + 2, 1, 0, 0), rois, 1)


@pytest.mark.parametrize("image_too", [True, False])
def test_rois_get_no_gradient(image_too):
    rois = tensor([[0.0, 0, 0, 2, 2]], requires_grad=True)
    ops.roi_align(torch.ones(1, 1, 4, 4, requires_grad=image_too), rois, 2).sum().backward()
    assert rois.grad is None


def test_empty_map_costs_nothing():
    rois = tensor([[0, 0, 0, 1e15, 1]])
    for shape in (1, 1, 0, 2**40), (2**40, 1, 0, 0):
        assert ops.roi_align(torch.zeros(shape), rois, numpy.int64(1)).tolist() == [[[[0]]]]


@pytest.mark.parametrize("pool", POOLINGS[1:])
@pytest.mark.parametrize("corners", NOT_FINITE)
def test_other_poolings_of_a_roi_that_is_not_finite(pool, corners):
    image = torch.ones(1, 8, 4, 4, requires_grad=True)
    result = pool(image, tensor([[0, *corners]]), 2)
    result.sum().backward()
    assert result.count_nonzero() == image.grad.count_nonzero() == 0


@pytest.mark.parametrize("pool, expected", list(zip(POOLINGS, [0, 1, 0, 1])))
@pytest.mark.parametrize("reach", [1e12, 1e30])
def test_every_pooling_of_a_huge_roi(pool, expected, reach):
    result = pool(torch.ones(1, 1, 8, 8), tensor([[0, -reach, -reach, reach, reach]]), 1)
    assert result.item() == pytest.approx(expected)


@pytest.mark.parametrize("pool", POOLINGS)
def test_every_pooling_takes_a_list(pool):
    images, boxes = torch.randn(2, 4, 6, 6), tensor([[0, 1, 4, 5.0]])
    assert torch.equal(
        pool(images, [boxes[:0], boxes], 2), pool(images, tensor([[1, 0, 1, 4, 5.0]]), 2)
    )


@pytest.mark.parametrize("channels", [1, 20])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_roi_pool_ties_and_bins_without_a_winner(isa, channels, dtype):
    lowest = torch.finfo(dtype).min
    image = tensor([NAN, 3, 3, 3, NAN, -INF, lowest, NAN], dtype=dtype).repeat(1, channels, 1, 1)
    values, argmax = torch.ops.opwheel.roi_pool(image, tensor([[0.0, 0, 0, 9, 0]]), 1.0, 1, 5)
    assert values[0, -1, 0].tolist() == [3, 3, max(lowest, torch.finfo().min), lowest, 0]
    assert argmax[0, -1, 0].tolist() == [1, 2, -1, 6, -1]


def test_ps_roi_pool_gradient_goes_to_the_pixels_that_it_read():
    image = torch.arange(16.0).view(1, 1, 4, 4).requires_grad_()
    result = ops.ps_roi_pool(image, tensor([[0.0, 2, 2, 9, 9]]), 1)
    result.backward()
    assert (result.item(), image.grad.flatten().nonzero().tolist()) == (10, [[10]])


def test_ps_roi_align_of_a_roi_without_size():
    assert ops.ps_roi_align(torch.ones(1, 1, 4, 4), tensor([[0.0, 1, 1, 1, 1]]), 1).item() == 0


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rotated_rois_that_take_several_runs(dtype):
    """Each has some 30,000 taps, and a run ends after two million."""
    image = torch.rand(2, 5, 200, 200, dtype=dtype, requires_grad=True)
    rois = torch.rand(200, 6) * tensor([2, 20, 20, 40, 40, 360]) + tensor([0, 90, 90, 150, 150, 0])
    grad = torch.rand(200, 5, 3, 4, dtype=dtype)

    def in_calls_of(count):
        pooled = torch.cat([ops.roi_align_rotated(image, x, (3, 4)) for x in rois.split(count)])
        return pooled, torch.autograd.grad(pooled, image, grad)

    torch.testing.assert_close(in_calls_of(200), in_calls_of(10))

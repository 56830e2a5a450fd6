"""Corner cases of deform_conv2d."""

import math

import pytest
import torch

from opwheel import ops


@pytest.mark.parametrize("batch", [0, 33, 64])
def test_zero_offsets_give_conv2d(batch):
    shapes = (batch, 4, 6, 7), (6, 2, 3, 3), (6,)
    image, weight, bias = leaves = [
        torch.randn(shape).double().requires_grad_() for shape in shapes
    ]
    expected = torch.nn.functional.conv2d(image, weight, bias, 1, 1, 1, 2)
    actual = ops.deform_conv2d(
        image, torch.zeros(batch, 18, 6, 7).double(), weight, bias, padding=1
    )
    grad = torch.randn_like(expected)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, leaves, grad) for each in (actual, expected))
    )


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e30, -1e30, 2.0**31, -1.0, 1.0])
@pytest.mark.parametrize("axis", [0, 1])
def test_sample_that_is_not_inside_counts_as_zero(isa, bad, axis):
    image, weight, mask = (
        torch.ones(shape, requires_grad=True) for shape in [(1, 20, 1, 1)] * 2 + [(1,) * 4]
    )
    offset = torch.zeros(1, 2, 1, 1)
    offset[0, axis] = bad
    result = ops.deform_conv2d(image, offset.requires_grad_(), weight, mask=mask)
    result.backward()
    assert [each.count_nonzero() for each in (result, image.grad, weight.grad, mask.grad)] == [
        0
    ] * 4
    # From the rim, a step inwards would raise the sample.
    assert offset.grad.flatten().tolist() == [20 * (bad == -1 and i == axis) for i in (0, 1)]


def test_infinite_pixel_reaches_no_sample_outside():
    image, offset = torch.full((1, 1, 1, 1), math.inf), torch.full((1, 2, 1, 1), -1.0)
    assert ops.deform_conv2d(image, offset, torch.ones(1, 1, 1, 1)).item() == 0


def test_layer_trains_under_autocast():
    offsets, layer = torch.nn.Conv2d(4, 18, 3), ops.DeformConv2d(4, 5, 3)
    for image in torch.randn(2, 4, 7, 7), torch.randn(2, 4, 7, 7).bfloat16():
        with torch.autocast("cpu", dtype=torch.bfloat16):
            offset = offsets(image)
            result = layer(image, offset)
        assert (offset.dtype, result.dtype) == (torch.bfloat16, image.dtype)
        assert torch.equal(result, layer(image.float(), offset.float()).to(image.dtype))
        grads = torch.autograd.grad(result.sum(), [offsets.weight, layer.weight])
        assert all(grad.dtype == torch.float32 and grad.count_nonzero() > 0 for grad in grads)
    with pytest.raises(RuntimeError, match="weight must be bfloat16, but is float32"):
        layer(image, offset)

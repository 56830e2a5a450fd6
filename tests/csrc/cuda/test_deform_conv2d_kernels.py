import math

import pytest
import torch

from contract.case import values
from contract.deform_cases import convolution
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel


def assert_all_passes_as_on_cpu(sample):
    def all_passes():
        without_bias = {name: value for name, value in sample.items() if name != "bias"}
        return (
            OPS.deform_conv2d(**sample),
            *OPS._deform_conv2d_backward(grad, **without_bias),
            *OPS._deform_conv2d_weight_backward(grad, **without_bias),
        )

    images, _, *size = sample["offset"].shape
    grad = values(sample["input"].dtype, images, len(sample["weight"]), *size)
    # The weight's gradient adds up hundreds of terms of about 1.
    return assert_as_on_cpu(all_passes, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("filters, groups", [(8, 1), (18, 2), (64, 1), (65, 1), (260, 2)])
def test_each_kind_of_product(dtype, filters, groups):
    """Each product has tiles that end early, and a depth of more than one part."""
    assert_all_passes_as_on_cpu(
        convolution(dtype, (2, 15 * groups, 5, 13), filters, (3, 3), groups=groups)
    )


@pytest.mark.beyond_emulation
def test_products_that_take_large_tiles():
    """Halves, so that the sums are exact."""

    def halves(each):
        return (2 * each).clamp(-2, 2).round() / 2 if torch.is_tensor(each) else each

    sample = convolution(torch.float32, (1, 255, 97, 95), 250, (3, 3))
    sample = {name: halves(each) for name, each in sample.items() if name != "bias"}
    grad = halves(torch.randn(1, 250, *sample["offset"].shape[2:]))
    for op in OPS._deform_conv2d_backward, OPS._deform_conv2d_weight_backward:
        assert_as_on_cpu(op, grad, **sample, exact=True)


@pytest.mark.parametrize("groups, offset_groups", [(1, 1), (2, 3)])
def test_chunks_that_end_within_an_image(groups, offset_groups, isa):
    sample = convolution(
        torch.float32,
        (3, 48, 5, 7),
        2,
        (5, 5),
        pad=(2, 2),
        groups=groups,
        offset_groups=offset_groups,
    )
    assert_all_passes_as_on_cpu(sample)


@pytest.mark.parametrize("channels", [1, 2, 3, 7, 65, 131])
def test_each_size_of_team(channels, isa):
    sample = convolution(torch.float32, (1, 2 * channels, 3, 4), 3, (1, 3), offset_groups=2)
    assert_all_passes_as_on_cpu(sample)


def test_depthwise(isa):
    assert_all_passes_as_on_cpu(convolution(torch.float32, (1, 10, 12, 12), 20, (3, 3), groups=10))


def test_offsets_on_the_rim_and_far_away(isa):
    sample = convolution(torch.float32, (2, 5, 4, 5), 3, (3, 3))
    offset = sample["offset"] = sample["offset"].round()
    for value in math.nan, math.inf, -math.inf, 1e30, -(2.0**31):
        offset[torch.rand(offset.shape) < 0.02] = value
    assert all(result.isfinite().all() for result in assert_all_passes_as_on_cpu(sample))


def test_all_samples_in_one_place(isa):
    sample = convolution(torch.float32, (1, 3, 20, 20), 2, (1, 1), pad=(0, 0))
    places = torch.meshgrid(torch.arange(20), torch.arange(20), indexing="ij")
    sample["offset"] = 7.25 - torch.stack(places)[None]
    _, input_grad, *_ = assert_all_passes_as_on_cpu(sample)
    assert input_grad.count_nonzero() == 3 * 4

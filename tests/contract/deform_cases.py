import itertools
from dataclasses import replace

import torch

from contract.case import FLOATS, Case, backward_case, values
from support import growing_inputs as grown


def bilinear(image, y, x):
    """`image` is [N, C, H, W], and the positions are [N, C, pixels]."""
    height, width = image.shape[2:]
    padded = torch.nn.functional.pad(image.flatten(2), (0, 1))
    total = 0
    for down, across in itertools.product((0, 1), (0, 1)):
        row, column = y.detach().floor() + down, x.detach().floor() + across
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        place = (row * width + column).long().masked_fill(~inside, height * width)
        weight = (y - row + 1 if down else row + 1 - y) * (
            x - column + 1 if across else column + 1 - x
        )
        total = total + weight * padded.gather(2, place)
    return total


def deform_conv2d(input, offset, weight, bias=None, mask=None, **steps):
    images, channels = input.shape[:2]
    filters, group_size, kernel_h, kernel_w = weight.shape
    out_h, out_w = offset.shape[2:]
    groups, offset_groups = channels // group_size, offset.size(1) // (2 * kernel_h * kernel_w)

    def per_channel(planes, *sizes):
        planes = planes.reshape(images, offset_groups, kernel_h, kernel_w, *sizes, out_h, out_w)
        return planes.repeat_interleave(channels // offset_groups, 1)

    def regular(axis, kernel, out):
        starts = torch.arange(out) * steps[f"stride_{axis}"] - steps[f"pad_{axis}"]
        return torch.arange(kernel)[:, None] * steps[f"dilation_{axis}"] + starts

    y, x = per_channel(offset, 2).unbind(4)
    y = y + regular("h", kernel_h, out_h)[:, None, :, None]
    x = x + regular("w", kernel_w, out_w)[None, :, None, :]
    samples = bilinear(input, y.flatten(2), x.flatten(2))
    if mask is not None:
        samples = samples * per_channel(mask).flatten(2)
    depth = group_size * kernel_h * kernel_w
    out = weight.reshape(groups, filters // groups, depth) @ samples.view(
        images, groups, depth, out_h * out_w
    )
    out = out.view(images, filters, out_h, out_w)
    return out if bias is None else out + bias[:, None, None]


def convolution(
    dtype,
    shape,
    filters,
    kernel,
    stride=(1, 1),
    pad=(1, 1),
    dilation=(1, 1),
    groups=1,
    offset_groups=1,
    extras=True,
):
    """Offsets are odd sixteenths, so positions are exact in every dtype, and not at a kink."""
    out = [
        (size + 2 * padding - spacing * (taps - 1) - 1) // step + 1
        for size, padding, spacing, taps, step in zip(shape[2:], pad, dilation, kernel, stride)
    ]
    planes = offset_groups * kernel[0] * kernel[1]
    offset = (2 * torch.randint(-24, 24, (shape[0], 2 * planes, *out)) + 1) / 16
    weight = values(torch.float64, filters, shape[1] // groups, *kernel)
    steps = dict(stride=stride, pad=pad, dilation=dilation)
    return dict(
        input=values(dtype, *shape),
        offset=offset.to(dtype),
        weight=(weight / weight.shape[1:].numel() ** 0.5).to(dtype),
        bias=values(dtype, filters) if extras else None,
        mask=torch.rand(shape[0], planes, *out).to(dtype) if extras else None,
        **{
            f"{name}_{axis}": pair[i] for name, pair in steps.items() for i, axis in enumerate("hw")
        },
    )


def samples(dtype):
    yield convolution(dtype, (1, 2, 3, 4), 3, (2, 2))
    yield convolution(dtype, (2, 6, 5, 7), 4, (3, 2), (2, 1), (1, 0), (1, 2), 2, 3)
    yield convolution(dtype, (2, 6, 7, 5), 9, (1, 3), (1, 2), (0, 2), (3, 1), 3, 2, extras=False)
    yield convolution(dtype, (1, 19, 4, 4), 19, (3, 3), groups=19)
    # These reach each tile of the product, several runs of pixels, and several blocks of channels.
    yield convolution(dtype, (1, 70, 5, 11), 127, (1, 2), pad=(0, 0))
    yield convolution(dtype, (4, 158, 3, 3), 10, (2, 1), groups=2, offset_groups=2)
    last = convolution(dtype, (2, 31, 6, 9), 17, (3, 3))
    yield dict(last, input=last["input"].contiguous(memory_format=torch.channels_last))
    yield convolution(dtype, (0, 2, 3, 3), 2, (2, 2))
    yield convolution(dtype, (1, 2, 3, 3), 0, (2, 2))
    yield convolution(dtype, (1, 2, 0, 3), 2, (2, 2))


def of_tenths(shape, filters, kernel):
    """All samples of a kernel's position come from the first pixel, whose neighbours are 0."""
    sample = convolution(torch.float32, shape, filters, kernel, pad=(0, 0))
    rows, columns = (
        torch.arange(taps)[:, None] + torch.arange(out)
        for taps, out in zip(kernel, sample["offset"].shape[2:])
    )
    places = torch.broadcast_tensors(rows[:, None, :, None], columns[None, :, None, :])
    sample["offset"].copy_(0.25 - torch.stack(places, 2).flatten(0, 2))
    sample["input"].zero_()[..., 0, 0] = 0.1
    for name in "weight", "bias", "mask":
        sample[name].fill_(0.1)
    return sample


def long_convolutions():
    yield of_tenths((1, 1, 600, 600), 1, (1, 1))
    yield of_tenths((1, 200_000, 1, 1), 1, (1, 1))
    yield of_tenths((1, 1, 1, 1), 20_000, (1, 1))
    yield of_tenths((1, 1, 100, 100), 1, (100, 100))


def extreme_convolutions():
    sample = convolution(torch.float16, (1, 3, 1, 1), 1, (1, 1), pad=(0, 0), extras=False)
    sample["input"].fill_(60_000)
    sample["weight"].copy_(torch.tensor([2, 2, -3]).view(1, 3, 1, 1))
    for offset, result in (0, 60_000), (65_504, 0), (-65_504, 0):
        yield dict(sample, offset=torch.full_like(sample["offset"], offset)), [[[[[result]]]]]


def bad():
    yield dict(input=torch.zeros(2, 3, 4)), r"input must be 4-dimensional, but .* \[2, 3, 4\]"
    yield dict(weight=torch.zeros(3, 3, 2, 2)), r"weight has shape \[3, 3, 2, 2\], .* 2 channels"
    yield (
        dict(weight=torch.zeros(3, 1, 2, 2)),
        r"weight has shape \[3, 1, 2, 2\], .* no whole groups",
    )
    yield dict(weight=torch.zeros(3, 0, 2, 2)), r"weight has shape \[3, 0, 2, 2\]"
    yield (
        dict(weight=torch.zeros(3, 2, 0, 2)),
        "the kernel's size along h must be at least 1, but is 0",
    )
    yield dict(weight=torch.zeros(3, 2, 2, 2).double()), "weight must be float32, but is float64"
    yield dict(offset=torch.zeros(1, 7, 4, 5)), r"offset has shape \[1, 7, 4, 5\], but needs 8"
    yield dict(offset=torch.zeros(1, 24, 4, 5)), r"offset has shape \[1, 24, 4, 5\]"
    yield dict(offset=torch.zeros(1, 0, 4, 5)), r"offset has shape \[1, 0, 4, 5\]"
    yield dict(offset=torch.zeros(1, 8, 4, 4)), r"offset must have shape \[1, 8, 4, 5\]"
    yield dict(mask=torch.zeros(2, 4, 4, 5)), r"mask must have shape \[1, 4, 4, 5\]"
    yield dict(bias=torch.zeros(2)), r"bias must have shape \[3\], but has shape \[2\]"
    yield dict(stride_w=0), "stride_w must be at least 1, but is 0"
    yield dict(pad_h=-1), "pad_h must be at least 0, but is -1"
    yield dict(pad_h=2**62), "pad_h must be at most 2147483647"
    yield dict(dilation_h=9), "weight spans 10 pixels along h, but the padded input has 5"
    yield dict(groups=2), "groups is 2, but the shapes make it 1"
    yield dict(offset_groups=2), "offset_groups is 2, but the shapes make it 1"


def growing(n):
    steps = dict(stride_h=1, stride_w=1, pad_h=1, pad_w=1, dilation_h=1, dilation_w=1)
    tensors = dict(input=grown.image(n), offset=grown.image(n, 18), weight=torch.randn(4, 8, 3, 3))
    return [dict(steps, **tensors, bias=torch.randn(4), mask=x) for x in (grown.image(n, 9), None)]


def function_calls(n):
    yield grown.image(n), grown.image(n, 18), torch.randn(4, 8, 3, 3), None, 1, 1
    grouped = grown.image(n), grown.image(n, 4), torch.randn(6, 4, 1, 1), torch.randn(6)
    yield *grouped, 1, 0, (1, 1), grown.image(n, 2)


def for_torchvision(name, sample):
    weight, mask, bias = sample["weight"], sample["mask"], sample["bias"]
    return dict(
        sample,
        groups=sample["input"].size(1) // weight.size(1),
        offset_groups=sample["offset"].size(1) // (2 * weight.shape[2:].numel()),
        use_mask=mask is not None,
        mask=weight.new_zeros(len(sample["input"]), 1) if mask is None else mask,
        bias=weight.new_zeros(len(weight)) if bias is None else bias,
    )


def cases():
    forward = Case(
        "deform_conv2d",
        deform_conv2d,
        samples,
        lambda: convolution(torch.float32, (3, 80, 20, 21), 24, (3, 3), offset_groups=2),
        bad,
        dtypes=FLOATS,
        data="input",
        differentiable=("input", "offset", "weight", "bias", "mask"),
        any_order=False,
        long=long_convolutions,
        extreme=extreme_convolutions,
        growing=growing,
        upstream={
            "torchvision::deform_conv2d": "input weight offset mask bias stride_h stride_w pad_h "
            "pad_w dilation_h dilation_w groups offset_groups use_mask"
        },
        for_upstream=for_torchvision,
        calls=dict(deform_conv2d=function_calls),
    )
    yield forward
    without = "bias", "groups", "offset_groups"
    yield backward_case(forward, "_deform_conv2d_backward", ("input", "offset", "mask"), without)
    weight = backward_case(forward, "_deform_conv2d_weight_backward", ("weight",), without)
    yield replace(
        weight,
        reference=lambda **sample: (*weight.reference(**sample), sample["out_grad"].sum((0, 2, 3))),
    )

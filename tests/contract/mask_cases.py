"""paste_masks."""

import math

import torch

from contract.case import FLOATS, Case, gradient_of, nothing, values, without
from support import growing_inputs as grown


def shares(low, high, scale, size, padding, pixels):
    """[pixels, size]: what each pixel along one axis takes from each place of the mask."""
    half, middle = (high - low) / 2 * scale, (high + low) / 2
    start, end = int(middle - half), int(middle + half)
    padded = size + 2 * padding
    found = torch.zeros(pixels, padded + 1, dtype=torch.float64)
    for pixel in range(max(start, 0), min(end + 1, pixels) if size else 0):
        position = min(max((pixel - start + 0.5) * padded / (end - start + 1) - 0.5, 0), padded - 1)
        found[pixel, int(position)] += 1 - position % 1
        found[pixel, int(position) + 1] += position % 1
    return found[:, padding : padding + size]


def paste_masks(masks, boxes, image_height, image_width, padding=1):
    height, width = masks.shape[2:]
    scale = (max(width, 1) + 2 * padding) / max(width, 1)
    images = [
        shares(y1, y2, scale, height, padding, image_height)
        @ mask
        @ shares(x1, x2, scale, width, padding, image_width).T
        for mask, (x1, y1, x2, y2) in zip(masks, boxes.tolist())
    ]
    return torch.stack(images) if images else masks.new_zeros(0, 1, image_height, image_width)


def paste_masks_backward(pasted, mask_height, mask_width, **others):
    size = dict(image_height=pasted.size(2), image_width=pasted.size(3))
    like = pasted.new_zeros(len(pasted), 1, mask_height, mask_width)
    return gradient_of(lambda masks: paste_masks(masks, **size, **others), like, pasted)


def pasting(dtype, count, mask_size, image_size, padding=1):
    """Some boxes reach past the image, and some are inverted. With edges in eighths and a width
    that is a power of two, they are widened alike in float32 and float64."""
    extent = torch.tensor(image_size[::-1])
    corner = (torch.rand(count, 2) * 1.1 - 0.3) * extent
    edges = torch.cat([corner, corner + (torch.rand(count, 2) * 1.2 - 0.1) * extent], 1)
    return dict(
        masks=values(dtype, count, 1, *mask_size),
        boxes=((edges * 8).round() / 8).to(dtype),
        image_height=image_size[0],
        image_width=image_size[1],
        padding=padding,
    )


def samples(dtype):
    first = pasting(dtype, 2, (3, 2), (4, 5))
    yield dict(first, boxes=torch.tensor([[1, 0.5, 3.25, 2], [-1, 1, 2.5, 6]]).to(dtype))
    for padding in 0, 1, 3:
        yield pasting(dtype, 5, (4, 4), (9, 37), padding)
        yield pasting(dtype, 5, (11, 16), (6, 5), padding)
    yield pasting(dtype, 3, (1, 1), (3, 4), 0)
    yield dict(first, boxes=torch.tensor([[1, 0, 3, 2], [-50, -90, 70, 60]]))
    yield pasting(dtype, 0, (4, 4), (3, 4))
    yield pasting(dtype, 2, (0, 4), (3, 4))
    yield pasting(dtype, 2, (4, 0), (3, 4))
    yield pasting(dtype, 2, (4, 4), (0, 4))


def large():
    return pasting(torch.float32, 9, (14, 16), (120, 170))


def whole(masks, height, width):
    boxes = torch.tensor([[0.0, 0, width - 1, height - 1]])
    return dict(masks=masks, boxes=boxes, image_height=height, image_width=width, padding=0)


def extreme():
    for dtype in FLOATS:
        largest = torch.finfo(dtype).max / 2
        yield whole(torch.full((1, 1, 2, 2), largest, dtype=dtype), 1, 3), [[[[[largest] * 3]]]]
    sample = whole(torch.tensor([[[[1.0, 2], [3, 4]]]]), 1, 2)
    for edge in math.nan, math.inf:
        yield dict(sample, boxes=torch.tensor([[0, 0, edge, 1]])), [[[[[0, 0]]]]]
    # The image lies at the mask's middle, and then far from the box.
    yield dict(sample, boxes=torch.tensor([[-1e30, -1e30, 1e30, 1e30]])), [[[[[2.5, 2.5]]]]]
    yield dict(sample, boxes=torch.tensor([[1e29, 0, 1e30, 1]])), [[[[[0, 0]]]]]


def bad(planes, sizes):
    yield dict(boxes=torch.zeros(3, 4)), r"boxes must have shape \[2, 4\], but has shape \[3, 4\]"
    yield {planes: torch.zeros(2, 3, 2)}, rf"{planes} must be 4-dimensional, but .* \[2, 3, 2\]"
    yield {planes: torch.zeros(2, 3, 2, 2)}, rf"{planes} must have shape \[2, 1, 2, 2\]"
    yield {planes: torch.zeros(2, 1, 2, 2).bool()}, f"{planes} must be float16.*, but is bool"
    yield dict(padding=-1), "padding must be at least 0, but is -1"
    for name in f"{sizes}_height", f"{sizes}_width":
        yield {name: -1}, f"{name} must not be negative, but is -1"


def as_backward(sample):
    masks, kept = sample["masks"], without(sample, "masks", "image_height", "image_width")
    pasted = values(masks.dtype, len(masks), 1, sample["image_height"], sample["image_width"])
    return dict(kept, pasted=pasted, mask_height=masks.size(2), mask_width=masks.size(3))


def cases():
    def masks(n):
        return torch.rand(n, 1, n + 1, n + 2), grown.boxes(n)

    yield Case(
        "paste_masks",
        paste_masks,
        samples,
        large,
        lambda: bad("masks", "image"),
        dtypes=FLOATS,
        data="masks",
        differentiable=("masks",),
        long=lambda: (
            whole(torch.full((1, 1, 1, 1), 0.1), *size) for size in [(10**6, 1), (1, 10**6)]
        ),
        extreme=extreme,
        growing=lambda n: [
            dict(zip(["masks", "boxes"], masks(n)), image_height=n + 4, image_width=n + 6)
        ],
        calls=dict(paste_masks=lambda n: [(*masks(n), (n + 4, n + 6)), (*masks(n), 9, 0)]),
    )
    yield Case(
        "_paste_masks_backward",
        paste_masks_backward,
        lambda dtype: map(as_backward, samples(dtype)),
        lambda: as_backward(large()),
        lambda: bad("pasted", "mask"),
        dtypes=FLOATS,
        data="pasted",
        # The forward op's long samples run this one too.
        long=nothing,
        extreme=nothing,
    )

"""Multi-scale deformable attention."""

import math

import torch
from torch.nn.functional import grid_sample

from contract.case import FLOATS, WIDTHS, Case, backward_case, ints, values

OPERANDS = "value", "sampling_locations", "attention_weights"


def ms_deform_attn(value, spatial_shapes, level_start_index, sampling_locations, attention_weights):
    images, _, heads, channels = value.shape
    out = value.new_zeros(images, sampling_locations.size(1), heads, channels)
    levels = zip(spatial_shapes.tolist(), level_start_index.tolist())
    for level, ((height, width), start) in enumerate(levels):
        if not height * width * out.numel() * sampling_locations.size(4):
            continue
        pixels = value[:, start : start + height * width].permute(0, 2, 3, 1)
        maps = pixels.reshape(images * heads, channels, height, width)
        grid = 2 * sampling_locations[:, :, :, level].transpose(1, 2).flatten(0, 1) - 1
        samples = grid_sample(maps, grid, align_corners=False).unflatten(0, (images, heads))
        out = out + torch.einsum("nhcqp,nqhp->nqhc", samples, attention_weights[:, :, :, level])
    return out.flatten(2)


def attention(dtype, shapes, images=2, queries=3, heads=2, channels=3, points=2):
    """Some samples lie outside. Each keeps clear of the pixels, where its gradient jumps."""
    sides = ints(*shapes).view(-1, 2)
    areas = sides.prod(1)
    shape = images, queries, heads, len(shapes), points
    extent = sides.flip(1).clamp(min=1)[:, None]
    pixel = (torch.rand(*shape, 2) * (extent + 3)).floor() - 2
    weights = torch.rand(shape, dtype=torch.float64) / max(len(shapes) * points, 1)
    return dict(
        value=values(dtype, images, int(areas.sum()), heads, channels),
        spatial_shapes=sides,
        level_start_index=areas.cumsum(0) - areas,
        sampling_locations=((pixel + 0.6 + 0.8 * torch.rand(*shape, 2)) / extent).to(dtype),
        attention_weights=weights.to(dtype),
    )


def samples(dtype):
    yield attention(dtype, [(2, 3), (1, 2)], images=1, queries=2, channels=2)
    for channels in WIDTHS:
        yield attention(dtype, [(3, 2), (1, 1)], images=1, queries=2, channels=channels)
    # Every count of lanes, and more samples than are placed at a time.
    for points in 1, 4, 5, 13:
        yield attention(dtype, [(5, 7), (4, 3), (1, 4)], points=points)
    # Few queries read `value` where it lies, and many read a copy.
    yield attention(dtype, [(7, 6)], queries=1, heads=3)
    yield attention(dtype, [(2, 2)], queries=40, heads=1)
    # In another order, with a gap and an overlap.
    apart = attention(dtype, [(2, 3), (3, 2), (2, 2)])
    yield dict(apart, level_start_index=ints(10, 0, 3))
    yield attention(dtype, [(2, 3), (0, 2), (2, 2)])
    yield attention(dtype, [(0, 0)])
    yield attention(dtype, [])
    for name in "images", "queries", "heads", "channels", "points":
        yield attention(dtype, [(2, 3)], **{name: 0})


def of_tenths(queries=1, points=1, channels=1):
    """All samples lie between the same four pixels, and the map rises along both axes."""
    ramp = torch.tensor([0.1, 0.2, 0.3, 0.7]).view(1, 4, 1, 1)
    return dict(
        value=ramp.repeat(1, 1, 1, channels),
        spatial_shapes=ints((2, 2)),
        level_start_index=ints(0),
        sampling_locations=torch.full((1, queries, 1, 1, points, 2), 0.375),
        attention_weights=torch.full((1, queries, 1, 1, points), 0.1),
    )


def extreme():
    def at(*xs):
        locations = torch.tensor([[x, 0.25] for x in xs]).view(1, -1, 1, 1, 1, 2)
        weights = torch.ones(locations.shape[:-1])
        return dict(of_tenths(), sampling_locations=locations, attention_weights=weights)

    far = -1e30, -3e9, -0.25, 1.25, 3e9, 1e30
    # A pixel outside counts as 0, whatever those inside hold.
    yield dict(at(*far), value=torch.full((1, 4, 1, 1), 2.0)), [[[[0]] * len(far)]]
    yield dict(at(-9, 9), value=torch.full((1, 4, 1, 1), math.inf)), [[[[0]] * 2]]
    yield at(math.nan, math.inf, -math.inf), [[[[math.nan]] * 3]]
    for dtype in FLOATS:
        large = torch.finfo(dtype).max
        yield dict(at(0.5), value=torch.full((1, 4, 1, 1), large, dtype=dtype)), [[[[large]]]]


def bad():
    def misfit(height, width, start):
        changes = dict(
            spatial_shapes=ints((2, 3), (height, width)), level_start_index=ints(0, start)
        )
        shown = rf"spatial_shapes\[1\] is \[{height}, {width}\] and level_start_index\[1\] is"
        return changes, f"{shown} {start}, which does not fit the 8 pixels of value"

    for level in (1, 3, 6), (1, 2, 7), (1, 2, -1), (-1, -2, 6), (0, 0, 9), (2**32, 2**32, 6):
        yield misfit(*level)
    yield dict(spatial_shapes=ints((2, 3))), r"spatial_shapes must have shape \[2, 2\]"
    yield dict(spatial_shapes=torch.ones(2, 2)), "spatial_shapes must be .*, but is float32"
    yield dict(level_start_index=ints(0)), r"level_start_index must have shape \[2\]"
    yield dict(value=torch.zeros(1, 8, 4)), r"value must be 4-dimensional, but .* \[1, 8, 4\]"
    yield (
        dict(value=torch.zeros(1, 8, 3, 2)),
        r"sampling_locations must have shape \[1, 2, 3, 2, 2,",
    )
    yield dict(value=torch.zeros(1).expand(1, 2**31, 2, 2)), "pixels in value must be at most"
    yield (
        dict(attention_weights=torch.zeros(1, 2, 2, 4)),
        r"attention_weights must have shape \[1, 2, 2, 2, 2\], but has shape \[1, 2, 2, 4\]",
    )


def cases():
    forward = Case(
        "ms_deform_attn",
        ms_deform_attn,
        samples,
        lambda: attention(torch.float32, [(20, 30), (9, 5)], queries=700, channels=20, points=5),
        bad,
        dtypes=FLOATS,
        data="value",
        differentiable=OPERANDS,
        any_order=False,
        indices=("spatial_shapes", "level_start_index"),
        long=lambda: (of_tenths(**{name: 10**6}) for name in ("queries", "points", "channels")),
        extreme=extreme,
        growing=lambda n: [attention(torch.float32, [(n, n + 1), (2, n)], queries=n + 3)],
    )
    yield forward
    yield backward_case(forward, "_ms_deform_attn_backward", OPERANDS)

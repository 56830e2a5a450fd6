import math

import pytest
import torch

from contract.case import as_tuple, values
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel
LAYOUTS = [torch.contiguous_format, torch.channels_last]
# The op, and its arguments after the count of bins.
POOLINGS = [
    pytest.param(op, settings, id="-".join([op, *map(str, settings)]))
    for op, settings in [
        ("roi_align", (-1, True)),
        ("roi_align", (3, True)),
        ("roi_pool", ()),
        ("ps_roi_align", (-1,)),
        ("ps_roi_pool", ()),
    ]
]


def random_rois(count, images, height, width):
    """Some reach past the map, and some are inverted."""
    extent = torch.tensor([width, height])
    corner = (torch.rand(count, 2) * 1.2 - 0.3) * extent
    size = (torch.rand(count, 2) * 1.2 - 0.2) * extent
    return torch.cat([torch.randint(images, (count, 1)).float(), corner, corner + size], 1)


def with_awkward_values(map):
    """Ties everywhere, and NaN and infinities here and there."""
    map = map.round()
    for value in math.nan, math.inf, -math.inf:
        map[torch.rand(map.shape) < 0.01] = value
    return map


def assert_both_passes_as_on_cpu(op, settings, shape, rois, bins, layout=LAYOUTS[0], grad=None):
    images, channels, *size = shape
    map = values(rois.dtype, images, channels * (math.prod(bins) if "ps" in op else 1), *size)
    map = (map.round() if op == "roi_pool" else map).contiguous(memory_format=layout)
    grad = values(rois.dtype, len(rois), channels, *bins) if grad is None else grad

    def both_passes():
        leaf = map.clone().requires_grad_()
        results = as_tuple(getattr(OPS, op)(leaf, rois, 1.0, *bins, *settings))
        return *results, *torch.autograd.grad(results[0], leaf, grad)

    return assert_as_on_cpu(both_passes)


@pytest.mark.parametrize("op, settings", [POOLINGS[0], POOLINGS[1], POOLINGS[2]])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_tiles_of_channels_and_bins_give_the_cpu_s_bits(op, settings, dtype):
    rois = random_rois(7, 2, 7, 9)
    for channels in 15, 16, 33, 128, 165:
        map = with_awkward_values(values(dtype, 2, channels, 7, 9))
        for layout in LAYOUTS:
            arguments = map.contiguous(memory_format=layout), rois, 1.0, 3, 2, *settings
            assert_as_on_cpu(getattr(OPS, op), *arguments, exact=True)


@pytest.mark.parametrize("op, settings", POOLINGS)
def test_many_rois_on_each_image(op, settings, isa):
    rois = random_rois(100, 2, 10, 19)
    rois[:, 0] *= 2  # and none on the middle one
    assert_both_passes_as_on_cpu(op, settings, (3, 9, 10, 19), rois, (2, 3))


@pytest.mark.parametrize("op, settings", POOLINGS[2:])
@pytest.mark.parametrize("count", [300, 2049])
def test_planes_that_are_summed_in_tiles(op, settings, count, isa):
    rois = random_rois(count, 2, 70, 61)
    rois[20:, 3:] = rois[20:, 1:3] + 3
    assert_both_passes_as_on_cpu(op, settings, (2, 2, 70, 61), rois, (2, 1))


@pytest.mark.parametrize("sampling_ratio", [-1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shape, count, bins",
    [((3, 16, 5, 19), 70, (2, 3)), ((1, 165, 3, 9), 5, (32, 32)), ((1, 17, 40, 110), 4, (33, 1))],
)
def test_strips_of_many_channels(shape, count, bins, dtype, sampling_ratio):
    rois = random_rois(count, shape[0], *shape[2:]).to(dtype)
    rois[rois[:, 0] == 1, 0] = 0
    assert_both_passes_as_on_cpu("roi_align", (sampling_ratio, True), shape, rois, bins)


@pytest.mark.parametrize("op, settings", POOLINGS[:3])
def test_a_map_with_enough_strips_and_bins_wider_than_a_warp(op, settings, isa):
    rois = torch.cat([random_rois(6, 1, 40, 110), torch.tensor([[0.0, 0, 0, 109, 39]])])
    assert_both_passes_as_on_cpu(op, settings, (1, 17, 40, 110), rois, (9, 2), LAYOUTS[1])


@pytest.mark.parametrize("op, settings", [*POOLINGS, ("roi_align", (40, False))])
@pytest.mark.parametrize("height", [17, 140])
def test_lanes_share_large_bins(op, settings, height, isa):
    rois = torch.cat([random_rois(2, 1, height, 6), torch.tensor([[0.0, 0, 0, 5, height]])])
    assert_both_passes_as_on_cpu(op, settings, (1, 17, height, 6), rois, (1, 2), LAYOUTS[1])


def test_shared_bins_in_which_nobody_wins():
    map = torch.tensor([math.nan, -math.inf, 0]).view(1, 3, 1, 1).repeat(1, 1, 140, 2)
    rois = torch.tensor([[0.0, 0, 0, 1, 139], [0, 0, 5, 1, 6], [0, 9, 9, 9, 9]])
    assert_as_on_cpu(OPS.roi_pool, map, rois, 1.0, 1, 1, exact=True)


@pytest.mark.parametrize("op, settings", POOLINGS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [1, 16])
def test_extreme_corners(op, settings, dtype, channels, isa):
    largest = torch.finfo(dtype).max
    corners = [math.nan, math.inf, -math.inf, largest, -largest, 2**31, -(2**31), -90, 70, -1, 5]
    rois = torch.tensor([[0, a, 0, b, 4] for a in corners for b in corners], dtype=dtype)
    rois = torch.cat([rois, rois[:, [0, 2, 1, 4, 3]]])
    assert_both_passes_as_on_cpu(op, settings, (1, channels, 5, 5), rois, (2, 2))


@pytest.mark.parametrize("channels", [1, 16])
def test_infinite_gradient_misses_the_pixels_between_samples(channels, isa):
    rois, grad = torch.tensor([[0.0, 0, 0, 19, 19]]), torch.full((1, channels, 1, 1), math.inf)
    _, map_grad = assert_both_passes_as_on_cpu(
        "roi_align", (2, False), (1, channels, 20, 20), rois, (1, 1), grad=grad
    )
    assert map_grad.count_nonzero() == 16 * channels


def test_bins_with_the_same_winner(isa):
    argmax = torch.randint(-1, 3, (30, 2, 3, 3), dtype=torch.int32)
    pooled, rois = values(torch.float32, *argmax.shape).round(), random_rois(30, 2, 2, 2)
    assert_as_on_cpu(OPS._roi_pool_backward, pooled, rois, argmax, 2, 2, 2, exact=True)
    argmax[-1, -1, -1, -1] = 4
    with pytest.raises(RuntimeError, match="argmax holds 4, but the count of pixels is 4"):
        OPS._roi_pool_backward(pooled, rois, argmax, 2, 2, 2)


@pytest.mark.parametrize("op", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
def test_16_bit_gradients_add_up_in_float32(op, isa):
    map = torch.ones(1, 1, 2, 2, dtype=torch.bfloat16, requires_grad=True)
    pooled = as_tuple(getattr(OPS, op)(map, torch.tensor([[0.0, 0, 0, 1, 1]] * 512), 1.0, 1, 1))[0]
    pooled.sum().backward()
    assert map.grad.float().sum() == 512

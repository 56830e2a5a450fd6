"""roi_align_rotated."""

import math

import torch

from contract import roi_cases as upright
from contract.case import FLOATS, Case, nothing
from support import growing_inputs as grown


def roi_align_rotated(input, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio):
    images, channels, height, width = input.shape
    shape = (len(rois), pooled_height, pooled_width, images, height, width)
    weights = torch.zeros(shape, dtype=torch.float64).numpy()
    if not weights.size or not channels:
        return input.new_zeros(len(rois), channels, pooled_height, pooled_width)
    for roi, (image, *box, degrees) in enumerate(rois.tolist()):
        cx, cy, across, down = (each * spatial_scale for each in box)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        if degrees % 90 == 0:
            cos, sin = round(cos), round(sin)
        rows = upright.sample_points(-down / 2, down / 2, pooled_height, sampling_ratio, True)
        columns = upright.sample_points(-across / 2, across / 2, pooled_width, sampling_ratio, True)
        for i, j, vs, us in (
            (i, j, v, u) for i, v in enumerate(rows) for j, u in enumerate(columns)
        ):
            for v, u in ((v, u) for v in vs for u in us):
                x, y = cx - 0.5 + u * cos + v * sin, cy - 0.5 - u * sin + v * cos
                for row, of_row in upright.neighbours(y, height):
                    for column, of_column in upright.neighbours(x, width):
                        share = of_row * of_column / (len(vs) * len(us))
                        weights[roi, i, j, int(image), row, column] += share
    return torch.einsum("kijnhw,nchw->kcij", torch.from_numpy(weights), input)


def turned(sample, degrees=None):
    """From a sample of roi_align."""
    image, low, high = sample["rois"].double().split([1, 2, 2], 1)
    angles = torch.rand_like(image) * 720 - 360 if degrees is None else image * 0 + degrees
    rois = torch.cat([image, (low + high) / 2, (high - low).abs(), angles], 1)
    kept = {name: value for name, value in sample.items() if name != "aligned"}
    return dict(kept, rois=rois.to(sample["rois"].dtype))


def samples(dtype):
    yield from map(turned, upright.roi_align_samples(dtype))
    # Each eighth of a turn, on a map that is small enough for the fuzzer's reference.
    for eighth in range(8):
        small = upright.pooling(dtype, (2, 2, 4, 6), 3, (2, 3), eighth % 3)
        yield turned(small, 45 * eighth + 20)
    thin = turned(upright.pooling(dtype, (1, 2, 2, 25), 3, (2, 3), -1))
    rois = [[0, 25, 2, 90, 70, 41], [0, 20, 1, 80, 60, 90], [0, 21, 2, 0, 3, 10]]
    yield dict(thin, rois=torch.tensor(rois).to(dtype))
    yield dict(thin, rois=torch.tensor(rois).to(dtype), sampling_ratio=11)
    # A bin so long that its pixels share entries while their taps are listed.
    long = turned(upright.pooling(dtype, (1, 1, 3, 150), 1, (1, 1), -1))
    yield dict(long, rois=torch.tensor([[0, 150, 3, 280, 4, 0.5]]).to(dtype))


def long_poolings():
    for sample in upright.long_poolings("roi_align"):
        yield turned(dict(sample, sampling_ratio=min(sample["sampling_ratio"], 64)), 180)
    # So many taps that the rois are taken in several runs.
    yield turned(upright.of_tenths("roi_align", (1, 1, 201, 201), [[0, 0, 0, 200, 200]] * 120), 30)


def extreme_poolings():
    for sample, expected in upright.extreme_poolings("roi_align"):
        yield turned(sample, 90), expected
    sample = turned(upright.of_tenths("roi_align", (1, 1, 5, 5), [[0, 0, 0, 4, 4]]), 30)
    for field in range(1, 6):
        for value in math.nan, math.inf:
            rois = sample["rois"].index_fill(1, torch.tensor(field), value)
            yield dict(sample, rois=rois), [[[[[0]]]]]
    # Neither may take the time that its count of samples suggests.
    for roi in [0, 2, 2, 1e30, 1e30, 30], [0, 1e29, -1e28, 1e30, 1e30, 30]:
        yield dict(sample, rois=torch.tensor([roi])), [[[[[0]]]]]
    # Not even float64 can count these.
    widest = torch.tensor([[0, 2, 2, torch.finfo(torch.float64).max, 2, 0]], dtype=torch.float64)
    zeros = torch.zeros(1, 1, 5, 5, dtype=torch.float64)
    yield dict(sample, input=zeros, rois=widest, pooled_width=7), [[[[[0] * 7]]]]


def bad_rois():
    good = [0, 2, 2, 2, 2, 30]
    for roi, pattern in [
        ([3, 2, 2, 2, 2, 0], "has the batch index 3, but the batch size is 1"),
        ([math.nan, 2, 2, 2, 2, 0], "has the batch index nan"),
        ([0, 2, 2, -2.5, 2, 0], "has the width -2.5 and the height 2, but neither may be negative"),
        ([0, 2, 2, 0, -1, 0], "has the width 0 and the height -1"),
    ]:
        yield dict(rois=torch.tensor([good, roi]).float()), rf"rois\[1\] {pattern}"
    yield dict(rois=torch.zeros(2, 5)), r"rois must have shape \[2, 6\], but has shape \[2, 5\]"
    yield dict(sampling_ratio=65), "sampling_ratio must be at most 64, but is 65"
    yield dict(spatial_scale=-0.5), "spatial_scale must not be negative, but is -0.5"


def large():
    return turned(upright.large_pooling())


def with_pooled_sizes(_, sample):
    sizes = zip(["channels", *upright.BINS], sample["pooled"].shape[1:])
    return {**sample, **dict(sizes)}


def cases():
    def calls(n):
        yield grown.image(n), grown.rotated_rois(n), 2, 0.5
        yield grown.image(n), [grown.rotated(n), grown.rotated(n + 1)], (2, 1), 1.0, 2

    def growing(n):
        settings = dict(spatial_scale=0.5, pooled_height=2, pooled_width=1, sampling_ratio=2)
        return [dict(settings, input=grown.image(n), rois=grown.rotated_rois(n))]

    def as_backward(sample):
        return upright.as_backward("roi_align_rotated", sample)

    order = "rois spatial_scale pooled_height pooled_width"
    yield Case(
        "roi_align_rotated",
        roi_align_rotated,
        samples,
        large,
        bad_rois,
        dtypes=FLOATS,
        data="input",
        differentiable=("input",),
        long=long_poolings,
        extreme=extreme_poolings,
        growing=growing,
        upstream={"detectron2::roi_align_rotated_forward": f"input {order} sampling_ratio"},
        calls=dict(roi_align_rotated=calls),
    )
    yield Case(
        "_roi_align_rotated_backward",
        upright.transposed(roi_align_rotated),
        lambda dtype: map(as_backward, samples(dtype)),
        lambda: as_backward(large()),
        bad_rois,
        dtypes=FLOATS,
        data="pooled",
        # The forward op's long samples run this one too.
        long=nothing,
        extreme=nothing,
        growing=lambda n: list(map(as_backward, growing(n))),
        upstream={
            "detectron2::roi_align_rotated_backward": (
                f"pooled {order} images channels height width sampling_ratio"
            )
        },
        for_upstream=with_pooled_sizes,
    )

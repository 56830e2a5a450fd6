import math

import torch

from contract.case import FLOATS, Case, as_tuple, gradient_of, nothing, values, without
from support import growing_inputs as grown

BINS = "pooled_height", "pooled_width"


def sample_points(start, end, bins, sampling_ratio, aligned):
    """For each bin along one axis, the positions that it samples."""
    length = (end - start if aligned else max(end - start, 1)) / bins
    count = sampling_ratio if sampling_ratio > 0 else math.ceil(length)
    return [[start + (b + (i + 0.5) / count) * length for i in range(count)] for b in range(bins)]


def neighbours(position, size):
    if size == 0 or not -1 <= position <= size:
        return []
    position = min(max(position, 0), size - 1)
    low = int(position)
    return [(low, 1 - (position - low)), (min(low + 1, size - 1), position - low)]


def roi_align(input, rois, spatial_scale, pooled_height, pooled_width, sampling_ratio, aligned):
    images, channels, height, width = input.shape
    shape = (len(rois), pooled_height, pooled_width, images, height, width)
    weights = torch.zeros(shape, dtype=torch.float64).numpy()
    for roi, (image, *corners) in enumerate(rois.tolist() if weights.size else []):
        x1, y1, x2, y2 = (corner * spatial_scale - 0.5 * aligned for corner in corners)
        for i, ys in enumerate(sample_points(y1, y2, pooled_height, sampling_ratio, aligned)):
            for j, xs in enumerate(sample_points(x1, x2, pooled_width, sampling_ratio, aligned)):
                share = 1 / max(len(ys) * len(xs), 1)
                for row, row_weight in (pair for y in ys for pair in neighbours(y, height)):
                    for column, weight in (pair for x in xs for pair in neighbours(x, width)):
                        weights[roi, i, j, int(image), row, column] += row_weight * weight * share
    if not weights.size or not channels:
        return input.new_zeros(len(rois), channels, pooled_height, pooled_width)
    return torch.einsum("kijnhw,nchw->kcij", torch.from_numpy(weights), input)


def ps_roi_align(input, rois, **settings):
    return own_channels(roi_align(input, rois, **settings, aligned=True))


def own_channels(pooled):
    """Keeps each bin's own channels, and numbers them."""
    count, channels, height, width = pooled.shape
    shape = count, channels // (height * width), height, width
    mapping = torch.arange(channels).view(shape[1:]).expand(shape)
    return pooled.gather(1, mapping), mapping


def windows(start, end, bins, size, closed):
    start, end = (math.copysign(math.floor(abs(edge) + 0.5), edge) for edge in (start, end))
    length = max(end - start + closed, 1) / max(bins, 1)
    edges = [(math.floor(b * length), math.ceil((b + 1) * length)) for b in range(bins)]
    limit = size if closed else size - 1
    return [slice(*(int(max(min(start + edge, limit), 0)) for edge in pair)) for pair in edges]


def pixels_of_bins(input, rois, spatial_scale, pooled_height, pooled_width, closed):
    """For each bin that is not empty: where it goes, its pixels, and their places in the plane."""
    height, width = input.shape[2:]
    places = torch.arange(height * width).view(height, width)
    for roi, (image, *corners) in enumerate(rois.tolist()):
        x1, y1, x2, y2 = (corner * spatial_scale for corner in corners)
        for i, rows in enumerate(windows(y1, y2, pooled_height, height, closed)):
            for j, columns in enumerate(windows(x1, x2, pooled_width, width, closed)):
                pixels = input[int(image), :, rows, columns]
                if pixels.numel():
                    yield (
                        (roi, slice(None), i, j),
                        pixels.flatten(1),
                        places[rows, columns].flatten(),
                    )


def zero_bins(input, rois, pooled_height, pooled_width, **_):
    return input.new_zeros(len(rois), input.size(1), pooled_height, pooled_width)


def roi_pool(**sample):
    out = zero_bins(**sample)
    argmax = torch.full(out.shape, -1)
    for where, pixels, places in pixels_of_bins(**sample, closed=True):
        out[where], argmax[where] = pixels.amax(1), places[pixels.argmax(1)]
    return out, argmax


def roi_pool_backward(pooled, rois, argmax, images, height, width):
    out = pooled.new_zeros(images, pooled.size(1), height * width + 1)
    for roi, image in enumerate(rois[:, 0].long()):
        out[image].scatter_add_(1, argmax[roi].flatten(1) + 1, pooled[roi].flatten(1))
    return out[..., 1:].reshape(images, pooled.size(1), height, width)


def ps_roi_pool(**sample):
    out = zero_bins(**sample)
    for where, pixels, _ in pixels_of_bins(**sample, closed=False):
        out[where] = pixels.mean(1)
    return own_channels(out)


def transposed(forward, position_sensitive=False):
    def backward(pooled, images, height, width, **settings):
        bins = dict(pooled_height=pooled.size(2), pooled_width=pooled.size(3))
        channels = pooled.shape[1:].numel() if position_sensitive else pooled.size(1)
        like = pooled.new_zeros(images, channels, height, width)
        return gradient_of(
            lambda input: as_tuple(forward(input=input, **bins, **settings))[0], like, pooled
        )

    return backward


def pooling(dtype, shape, count, bins, sampling_ratio=2, aligned=False, largest=1.0):
    """Some rois reach past the image, and some are inverted."""
    extent = torch.tensor([shape[3], shape[2]]) * 2.0
    corner = (torch.rand(count, 2) * 1.2 - 0.3) * extent
    size = (torch.rand(count, 2) * 1.2 - 0.2) * extent * largest
    image = torch.randint(max(shape[0], 1), (count, 1))
    return dict(
        input=values(dtype, *shape),
        rois=torch.cat([image.float(), corner, corner + size], 1).to(dtype),
        spatial_scale=0.5,
        pooled_height=bins[0],
        pooled_width=bins[1],
        sampling_ratio=sampling_ratio,
        aligned=aligned,
    )


def channels_last(sample):
    return dict(sample, input=sample["input"].contiguous(memory_format=torch.channels_last))


def roi_align_samples(dtype):
    yield pooling(dtype, (1, 2, 4, 5), 2, (2, 2))
    for sampling_ratio in -1, 0, 1, 3:
        for aligned in False, True:
            yield pooling(dtype, (2, 5, 9, 7), 6, (3, 2), sampling_ratio, aligned)
    # Many rois go through a tile, and few are read where they lie.
    for channels in 1, 4, 16, 17, 40:
        many = pooling(dtype, (3, channels, 5, 7), 12, (5, 4))
        few = pooling(dtype, (2, channels, 20, 23), 2, (5, 4), 1)
        yield from (many, channels_last(many), few, channels_last(few))
    yield pooling(dtype, (1, 9, 1, 3), 4, (1, 1))
    huge = pooling(dtype, (1, 2, 3, 4), 2, (2, 1), -1)
    yield dict(huge, rois=torch.tensor([[0, -31, -43, 57, 49], [0, 1, 2, 71, 90]]).to(dtype))
    yield pooling(dtype, (2, 3, 4, 4), 0, (2, 2))
    yield pooling(dtype, (0, 3, 4, 4), 0, (2, 2))
    yield pooling(dtype, (2, 0, 4, 4), 3, (2, 2))
    yield pooling(dtype, (2, 5, 0, 4), 3, (2, 2))
    yield pooling(dtype, (2, 3, 4, 4), 3, (0, 2))


def large_pooling(channels=70):
    return pooling(torch.float32, (2, channels, 30, 40), 200, (7, 7), -1, largest=0.5)


def as_windows(sample):
    """With a power of two of bins, a window's edges are the same in float32 and float64."""
    bins = {name: {3: 2, 5: 4, 7: 8}.get(sample[name], sample[name]) for name in BINS}
    return dict(without(sample, "sampling_ratio", "aligned"), **bins)


def position_sensitive(samples):
    for sample in samples:
        input, bins = sample["input"], sample["pooled_height"] * sample["pooled_width"]
        if bins and input.size(1) <= 17:
            wider = dict(
                sample,
                input=values(input.dtype, len(input), input.size(1) * bins, *input.shape[2:]),
            )
            yield without(wider if input.is_contiguous() else channels_last(wider), "aligned")


def as_backward(op, sample):
    pooled, *others = as_tuple(getattr(torch.ops.opwheel, op)(**sample))
    images, _, height, width = sample["input"].shape
    kept = without(sample, "input", *BINS)
    if op == "roi_pool":
        kept = dict(rois=sample["rois"], argmax=others[0])
    return dict(
        kept, pooled=values(pooled.dtype, *pooled.shape), images=images, height=height, width=width
    )


def of_tenths(op, shape, rois, bins=1, sampling_ratio=-1):
    sample = dict(input=torch.full(shape, 0.1), rois=torch.tensor(rois).float(), spatial_scale=1.0)
    sample.update(pooled_height=bins, pooled_width=bins)
    if "align" in op:
        sample.update(sampling_ratio=sampling_ratio)
    return dict(sample, aligned=True) if op == "roi_align" else sample


def long_poolings(op):
    """Every sample lies where float32 and float64 agree."""
    for channels in 1, 5:
        yield of_tenths(op, (1, channels, 2, 2**14 + 1), [[0, 0, 0, 2**14, 1]])
        yield of_tenths(op, (1, channels, 2**14 + 1, 2), [[0, 0, 0, 1, 2**14]])
        yield of_tenths(op, (2, channels, 3, 3), [[1, 0, 0, 2, 2]] * 10_000)
    yield of_tenths(op, (1, 1, 201, 201), [[0, 0, 0, 200, 200]])
    if "align" in op:
        yield of_tenths(op, (1, 1, 1, 1), [[0, 0, 0, 1, 1]], sampling_ratio=4001)
    if not op.startswith("ps"):
        yield of_tenths(op, (1, 1, 1, 1), [[0, 0, 0, 0.25, 0.25]], bins=100)


def extreme_poolings(op):
    """The sum of a bin's pixels would overflow, and so would a huge roi's count of them."""
    second = [] if op == "roi_align" else [[[[[0]]]]]
    sample = of_tenths(op, (1, 1, 5, 5), [[0, 0, 0, 4, 4]])
    for dtype in FLOATS:
        large = torch.finfo(dtype).max / 2
        yield (
            dict(sample, input=torch.full((1, 1, 5, 5), large, dtype=dtype)),
            [[[[[large]]]], *second],
        )
    # 7 by 7 of the samples are near the map.
    mean = 49 / 2.0**82 if "align" in op else 1
    huge = of_tenths(op, (1, 1, 5, 5), [[0, -(2**40), -(2**40), 2**40, 2**40]])
    yield (
        dict(
            huge, input=torch.ones(1, 1, 5, 5, dtype=torch.float32 if mean == 1 else torch.float64)
        ),
        [[[[[mean]]]], *second],
    )


def bad_rois():
    for image, shown in (3, "3"), (1, "1"), (-1, "-1"), (math.nan, "nan"), (math.inf, "inf"):
        rois = torch.tensor([[0, 0, 0, 2, 2], [image, 0, 0, 2, 2]], dtype=torch.float32)
        yield dict(rois=rois), rf"rois\[1\] has the batch index {shown}, but the batch size is 1"
    yield dict(rois=torch.zeros(2, 4)), r"rois must have shape \[2, 5\], but has shape \[2, 4\]"
    yield dict(rois=torch.zeros(2, 5).long()), "rois must be float16.*, but is int64"


def reached_by(op):
    """The fields of a Case that say how the op is called."""
    settings = dict(spatial_scale=0.5, pooled_height=2, pooled_width=1)
    settings.update(dict(sampling_ratio=2) if op.endswith("align") else {})
    settings.update(dict(aligned=True) if op == "roi_align" else {})

    def calls(n):
        yield grown.image(n), grown.rois(n), 2, 0.5
        yield grown.image(n), [grown.boxes(n), grown.boxes(n + 1)], (2, 1)

    return dict(
        growing=lambda n: [dict(settings, input=grown.image(n), rois=grown.rois(n))],
        upstream={f"torchvision::{op}": " ".join(["input", "rois", *settings])},
        calls={op: calls},
    )


def pooling_cases(op, reference, backward, samples, large, also_bad=(), also_bad_backward=()):
    def bad():
        yield from (*bad_rois(), *also_bad)
        yield dict(input=torch.zeros(2, 4, 5)), r"input must be 4-dimensional, but .* \[2, 4, 5\]"
        yield dict(input=torch.zeros(1, 8, 4, 5).int()), "input must be float16.*, but is int32"
        yield dict(pooled_height=-1), "pooled_height must not be negative, but is -1"
        yield dict(pooled_height=2**40, pooled_width=2**40), "not enough memory|no multiple of"

    def bad_backward():
        yield from (*bad_rois(), *also_bad_backward)
        yield dict(pooled=torch.zeros(3, 2, 2, 2)), r"pooled must have shape \[2, 2, 2, 2\]"
        yield dict(height=-1), "height must not be negative, but is -1"

    # Positions up to 23 are rounded to float32, by 2e-6 each time, on slopes of up to 8.
    shared = dict(dtypes=FLOATS, float32_atol=3e-5 if "align" in op else 1e-5)
    yield Case(
        op,
        reference,
        samples,
        large,
        bad,
        data="input",
        differentiable=("input",),
        long=lambda: long_poolings(op),
        extreme=lambda: extreme_poolings(op),
        **reached_by(op),
        **shared,
    )
    yield Case(
        f"_{op}_backward",
        backward,
        lambda dtype: (as_backward(op, sample) for sample in samples(dtype)),
        lambda: as_backward(op, large()),
        bad_backward,
        data="pooled",
        # The forward op's long samples run this one too.
        long=nothing,
        extreme=nothing,
        **shared,
    )


def cases():
    ratio = dict(sampling_ratio=10**9), "sampling_ratio must be at most 4096, but is 1000000000"
    uneven = dict(pooled_width=3), r"input has 8 channels, which is no multiple of .*, 2 \* 3"
    no_bins = dict(pooled_width=0), r"no multiple of .*, 2 \* 0"
    argmax = torch.zeros(2, 2, 2, 2, dtype=torch.int32)
    yield from pooling_cases(
        "roi_align",
        roi_align,
        transposed(roi_align),
        roi_align_samples,
        large_pooling,
        [ratio],
        [ratio],
    )
    yield from pooling_cases(
        "roi_pool",
        roi_pool,
        roi_pool_backward,
        lambda dtype: map(as_windows, roi_align_samples(dtype)),
        lambda: as_windows(large_pooling()),
        [(dict(input=torch.zeros(1).expand(1, 1, 2**16, 2**15)), "more pixels than int32")],
        [
            (dict(argmax=argmax + 20), "argmax holds 20, but the count of pixels is 20"),
            (dict(argmax=argmax - 2), "argmax holds -2"),
            (dict(argmax=argmax[0]), r"argmax must have shape \[2, 2, 2, 2\]"),
        ],
    )
    yield from pooling_cases(
        "ps_roi_align",
        ps_roi_align,
        transposed(ps_roi_align, True),
        lambda dtype: position_sensitive(roi_align_samples(dtype)),
        lambda: without(large_pooling(9 * 49), "aligned"),
        [ratio, uneven, no_bins],
        [ratio],
    )
    yield from pooling_cases(
        "ps_roi_pool",
        ps_roi_pool,
        transposed(ps_roi_pool, True),
        lambda dtype: position_sensitive(map(as_windows, roi_align_samples(dtype))),
        lambda: as_windows(large_pooling(9 * 64)),
        [uneven, no_bins],
    )

"""lfilter and overdrive, and torchaudio's loops for them."""

import math

import torch
from torch.nn.functional import pad

from contract.case import FLOATS, Case, backward_case, nothing, values


def stacked(columns, like):
    return torch.stack(columns, -1) if columns else like[..., :0]


def lfilter(waveform, a_coeffs, b_coeffs, reverse=False):
    a, b = (waveform.new_ones(1) if each is None else each for each in (a_coeffs, b_coeffs))
    x, y = (waveform.flip(-1) if reverse else waveform), []
    for t in range(x.size(-1)):
        fed = sum(b[..., k] * x[..., t - k] for k in range(min(b.size(-1), t + 1)))
        back = sum(a[..., k] * y[t - k] for k in range(1, min(a.size(-1), t + 1)))
        y.append((fed - back) / a[..., 0])
    return stacked(y[::-1] if reverse else y, x)


def stable(dtype, *shape):
    """The lead outweighs the rest."""
    rest = (torch.rand(*shape[:-1], shape[-1] - 1) * 2 - 1) / shape[-1]
    return pad(rest, (1, 0), value=1.25).to(dtype)


def filtering(dtype, shape, a, b, reverse=False):
    return dict(
        waveform=values(dtype, *shape),
        a_coeffs=a and stable(dtype, *a),
        b_coeffs=b and (values(torch.float64, *b) / b[-1]).to(dtype),
        reverse=reverse,
    )


def filter_samples(dtype):
    yield filtering(dtype, (2, 4), (2, 3), (2, 2))
    yield filtering(dtype, (2, 2, 3), (2,), (2, 2), reverse=True)
    yield filtering(dtype, (2, 2, 3), (2, 2, 2), (1,))
    # Each count of lags in registers, and more than those.
    for count in 1, 4, 6, 11:
        yield filtering(dtype, (13,), (count,), (2,))
    yield filtering(dtype, (2, 3), (7,), (5,), reverse=True)
    yield filtering(dtype, (9,), None, (3,))
    yield filtering(dtype, (9,), (3,), None)
    yield filtering(dtype, (2, 0), (3,), (3,))
    yield filtering(dtype, (0, 3), (0, 2), (2,))


def long_filters():
    """A running sum, and a leaky one that settles."""
    for pole in 1.0, 1 - 2**-16:
        tenths = torch.full((10**6,), 0.1)
        yield dict(waveform=tenths, a_coeffs=torch.tensor([1, -pole]), b_coeffs=torch.ones(1))


def extreme_filters():
    for dtype in FLOATS[1:]:
        large = torch.finfo(dtype).max
        a, b = torch.tensor([4, 0], dtype=dtype), torch.tensor([2, 2], dtype=dtype)
        waveform = torch.full((2,), large, dtype=dtype)
        yield dict(waveform=waveform, a_coeffs=a, b_coeffs=b), [[large / 2, large]]
    # Without feedback, a NaN passes.
    spoiled, a = torch.tensor([1, math.nan, 1, 1]), torch.tensor([1.0, 0])
    yield dict(waveform=spoiled, a_coeffs=a, b_coeffs=torch.ones(2)), [[1, math.nan, math.nan, 2]]


def bad_filters():
    yield (
        dict(a_coeffs=torch.ones(3, 2)),
        r"a_coeffs has shape \[3, 2\], so waveform must have the sizes \[3\] just before its "
        r"last, but has shape \[2, 4\]",
    )
    yield dict(a_coeffs=torch.eye(2)), "a_coeffs starts with 0 in filter 1"
    yield dict(b_coeffs=torch.ones(1, 2, 2)), r"b_coeffs has shape \[1, 2, 2\], so waveform must"
    yield dict(b_coeffs=torch.ones(2, 0)), r"b_coeffs must hold a coefficient, .* \[2, 0\]"
    yield dict(a_coeffs=torch.tensor(1.0)), "a_coeffs must be at least 1-dimensional"
    yield dict(waveform=torch.tensor(1.0)), "waveform must be at least 1-dimensional"
    yield dict(waveform=torch.ones(2, 4).short()), "waveform must be float16.*, but is int16"


def lagged_products(later, earlier, lags):
    length = later.size(-1)
    delayed = (pad(earlier, (lag, 0))[..., :length] for lag in range(lags))
    return torch.stack([(later * each).sum(-1) for each in delayed], -1)


def lagging(dtype, shape, lags):
    return dict(later=values(dtype, *shape), earlier=values(dtype, *shape), lags=lags)


def lfilter_core_loop(input_signal_windows, a_coeff_flipped, padded_output_waveform):
    out, count = padded_output_waveform.clone(), a_coeff_flipped.size(-1)
    for t in range(input_signal_windows.size(-1)):
        back = (out[..., t : t + count] * a_coeff_flipped).sum(-1)
        out[..., t + count - 1] = input_signal_windows[..., t] - back
    return out


def looping(dtype, batch, channels, length, count):
    return dict(
        input_signal_windows=values(dtype, batch, channels, length),
        a_coeff_flipped=stable(dtype, channels, count).flip(1),
        padded_output_waveform=values(dtype, batch, channels, length + count - 1),
    )


def overdrive_core_loop(waveform, temp, last_in, last_out, output_waveform=None):
    mixed = []
    for t in range(waveform.size(-1)):
        last_in, last_out = temp[..., t], temp[..., t] - last_in + 0.995 * last_out
        mixed.append(waveform[..., t] / 2 + last_out * 0.75)
    return last_in, last_out, stacked(mixed, waveform)


def overdrive(waveform, gain=20.0, colour=20.0):
    level = (waveform * 10 ** (gain / 20) + colour / 200).clamp(-1, 1)
    return overdrive_core_loop(waveform, level - level**3 / 3, 0, 0)[2].clamp(-1, 1)


def driving(dtype, shape, loudness=0.1, **settings):
    return dict(waveform=(values(torch.float64, *shape) * loudness).to(dtype), **settings)


def overdrive_samples(dtype):
    yield driving(dtype, (2, 5))
    yield driving(dtype, (30,), 1, gain=3.0, colour=90.0)
    yield driving(dtype, (2, 2, 7), gain=-6.0, colour=0.0)
    yield driving(dtype, (2, 0))
    yield driving(dtype, (0, 2))


def bad_overdrives():
    yield dict(waveform=torch.tensor(1.0)), "waveform must be at least 1-dimensional"
    yield dict(gain=1e4), "gain is 10000 dB, which is no finite factor"
    yield dict(colour=math.nan), "colour must be finite, but is nan"


def mixing(dtype, rows, length):
    shapes = dict(waveform=(rows, length), temp=(rows, length), last_in=(rows,), last_out=(rows,))
    shapes["output_waveform"] = rows, length
    return {name: values(dtype, *shape) for name, shape in shapes.items()}


def cases():
    single = torch.float32

    def growing_filter(n):
        return list(filtering(single, (3, n, n + 2), (n, 3), (n, 3)).values())[:3]

    yield Case(
        "lfilter",
        lfilter,
        filter_samples,
        lambda: filtering(single, (3, 5, 3000), (5, 12), (5, 3)),
        bad_filters,
        dtypes=FLOATS,
        data="waveform",
        differentiable=("waveform", "a_coeffs", "b_coeffs"),
        long=long_filters,
        extreme=extreme_filters,
        growing=lambda n: [dict(zip(["waveform", "a_coeffs", "b_coeffs"], growing_filter(n)))],
        calls=dict(lfilter=lambda n: [(*growing_filter(n), x, x) for x in (True, False)]),
        upstream={"torchaudio::_lfilter": "waveform a_coeffs b_coeffs"},
        for_upstream=lambda name, sample: dict(
            sample,
            reverse=sample.get("reverse") or any(x is None for x in sample.values()) or None,
        ),
    )
    yield Case(
        "_lagged_products",
        lagged_products,
        lambda dtype: (
            lagging(dtype, *each)
            for each in [((2, 4), 2), ((19,), 3), ((2, 1, 3), 5), ((2, 0), 2), ((0, 2), 2)]
        ),
        lambda: lagging(single, (5, 3000), 7),
        lambda: [
            (dict(lags=0), "lags must be at least 1, but is 0"),
            (dict(earlier=torch.ones(4)), r"earlier must have shape \[2, 4\]"),
        ],
        dtypes=FLOATS,
        data="later",
        differentiable=("later", "earlier"),
        long=lambda: [dict(dict.fromkeys(["later", "earlier"], torch.full((10**6,), 0.1)), lags=2)],
        extreme=nothing,
    )
    yield Case(
        "_lfilter_core_loop",
        lfilter_core_loop,
        lambda dtype: (
            looping(dtype, *each)
            for each in [(1, 2, 4, 3), (2, 2, 13, 11), (1, 1, 2, 6), (2, 1, 3, 1), (1, 2, 0, 3)]
        ),
        lambda: looping(single, 3, 5, 3000, 3),
        lambda: [
            (dict(padded_output_waveform=torch.ones(1, 2, 4)), r"must have shape \[1, 2, 6\]"),
            (
                dict(padded_output_waveform=torch.ones(1).expand(1, 2, 6)),
                "padded_output_waveform is expanded",
            ),
        ],
        dtypes=FLOATS,
        data="input_signal_windows",
        # It has lfilter's kernel.
        long=nothing,
        extreme=nothing,
        growing=lambda n: [looping(single, n, n + 1, n + 2, 3)],
        upstream={"torchaudio::_lfilter_core_loop": " ".join(looping(single, 1, 1, 1, 1))},
    )

    forward = Case(
        "overdrive",
        overdrive,
        overdrive_samples,
        lambda: driving(single, (9, 5000)),
        bad_overdrives,
        dtypes=FLOATS,
        data="waveform",
        differentiable=("waveform",),
        any_order=False,
        long=lambda: [dict(waveform=torch.full((10**6,), 0.01))],
        extreme=lambda: [
            (dict(waveform=torch.tensor([3e38, -math.inf, math.nan])), [[1, -1, math.nan]])
        ],
        growing=lambda n: [driving(single, (n, n + 3))],
    )
    yield forward
    yield backward_case(forward, "_overdrive_backward", ["waveform"])
    yield Case(
        "_overdrive_core_loop",
        overdrive_core_loop,
        lambda dtype: (mixing(dtype, *each) for each in [(2, 5), (1, 30), (2, 0), (0, 2)]),
        lambda: mixing(single, 9, 5000),
        lambda: [
            (dict(waveform=torch.ones(5)), "waveform must be 2-dimensional"),
            (dict(last_in=torch.ones(2).half()), "last_in must be float32, but is float16"),
            (dict(temp=torch.ones(2, 4)), r"temp must have shape \[2, 5\]"),
        ],
        dtypes=FLOATS,
        data="waveform",
        # It has overdrive's kernel.
        long=nothing,
        extreme=nothing,
        growing=lambda n: [mixing(single, n, n + 3)],
        upstream={"torchaudio::_overdrive_core_loop": " ".join(mixing(single, 1, 1))},
    )

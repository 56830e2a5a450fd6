"""Groups whose reduction is hard: very long ones, and those at the far ends of their dtypes."""

import math
from fractions import Fraction

import torch

# So many tenths are wrong in the fourth digit, if added one by one in float32.
LONG = 40_000
BIG, TIMESTAMP = 2.0**127, 1_700_000_000_000_000_001

_SUMS = [
    (torch.float32, [BIG, BIG, -BIG]),
    (torch.float32, [BIG] * 200 + [-BIG] * 199),
    (torch.bfloat16, [-BIG, -BIG, BIG]),
    (torch.float64, [2.0**1023, 2.0**1023, -(2.0**1023)]),
    (torch.int64, [TIMESTAMP, 2, TIMESTAMP]),
]
_MEANS = [
    (torch.float32, [BIG] * 300),
    (torch.float64, [2.0**1023] * 3),
    (torch.float16, [65504] * 3),
    (torch.int64, [TIMESTAMP + i for i in range(10)]),
    (torch.int64, [-TIMESTAMP - i for i in range(10)]),
    (torch.int64, [-(2**63)] * 3),
    (torch.int64, [2**63 - 1] * 3),
    (torch.int32, [2**31 - 1, 2**31 - 3]),
]
_PRODUCTS = [
    (torch.float32, [2.0**100, 2.0**100, 2.0**-100]),
    (torch.float32, [2.0**-100, 2.0**-100, 2.0**100]),
    (torch.int64, [2**31 + 1, 2**31 - 1]),
]
_EXTREMES = [
    (torch.int64, [TIMESTAMP + 1, TIMESTAMP, TIMESTAMP + 2]),
    (torch.float32, [0, BIG, -BIG]),
]


def extreme_groups(reduce, rounding=math.trunc):
    """Each group's members as a vector, and a list of its exact results."""
    lists = {"sum": _SUMS, "mean": _SUMS + _MEANS, "mul": _PRODUCTS}.get(reduce, _EXTREMES)
    for dtype, members in lists:
        exact = [Fraction(each) for each in members]
        how = {"mul": math.prod, "min": min, "max": max}.get(reduce, sum)
        result = how(exact) / (len(exact) if reduce == "mean" else 1)
        positions = [exact.index(result)] if reduce in ("min", "max") else []
        result = float(result) if dtype.is_floating_point else rounding(result)
        yield torch.tensor(members, dtype=dtype), [result, *positions]


def extreme_rows(reduce, rounding=math.trunc):
    """The same in narrow and in wide rows, with the results shaped [1, width]."""
    for members, results in extreme_groups(reduce, rounding):
        for width in 1, 37:
            yield members[:, None].repeat(1, width), [[[each] * width] for each in results]


def tenths(*shape):
    return torch.full(shape, 0.1)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.int64)

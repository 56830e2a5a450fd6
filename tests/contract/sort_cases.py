"""index_sort: its Case, and sizes that reach each way to sort."""

import pytest
import torch

from contract.case import INTEGERS, Case, ints, nothing, values
from contract.hard_groups import TIMESTAMP
from support import growing_inputs as grown


def index_sort(indices):
    order = ints(*sorted(range(len(indices)), key=indices.tolist().__getitem__))
    return indices[order], order


def samples(dtype):
    for count in 7, 1, 70, 300, 0:
        yield dict(indices=values(dtype, count))
    yield dict(indices=torch.arange(9).div(2, rounding_mode="floor").to(dtype))
    yield dict(indices=torch.randint(-(2**62), 2**62, (200,)).to(dtype))


def extreme():
    for dtype in INTEGERS[:-1]:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        indices = torch.tensor([high, low, high - 1, low + 1, low], dtype=dtype)
        yield dict(indices=indices), [[low, low, low + 1, high - 1, high], [1, 4, 3, 2, 0]]
    yield dict(indices=TIMESTAMP + ints(1, 0)), [[TIMESTAMP, TIMESTAMP + 1], [1, 0]]


def cases():
    yield Case(
        "index_sort",
        index_sort,
        samples,
        lambda: dict(indices=torch.randint(50_000, (100_000,))),
        lambda: [
            (dict(indices=ints(1)[None]), r"indices must be 1-dimensional, but has shape \[1, 1\]"),
            (dict(indices=torch.ones(2)), "indices must be of an integer .*, but is float32"),
        ],
        dtypes=INTEGERS,
        data="indices",
        long=nothing,
        extreme=extreme,
        growing=lambda n: [dict(indices=grown.columns(n))],
        upstream={"pyg::index_sort": "indices max"},
        calls=dict(index_sort=lambda n: [(grown.columns(n),), (grown.columns(n), n)]),
    )


def assert_sorts(indices):
    expected = tuple(indices.sort(stable=True))
    torch.testing.assert_close(torch.ops.opwheel.index_sort(indices), expected, rtol=0, atol=0)


@pytest.mark.parametrize("bits", [1, 11, 12, 23, 47, 52, 63])
@pytest.mark.parametrize("count", [2, 33, 3000, 40_000])
def test_index_sort_of_each_range(count, bits, set_threads):
    set_threads(2)
    pool = torch.randint(-(2 ** (bits - 1)), 2 ** (bits - 1), (count,))
    assert_sorts(pool[torch.randint(count, (count,))])


@pytest.mark.parametrize("outlier", [-(2**63), 2**40, 2**63 - 1])
def test_index_sort_with_an_outlier(outlier):
    assert_sorts(torch.randint(500, (20_000,)).index_fill(0, ints(77), outlier))


def test_index_sort_with_too_low_a_maximum():
    assert torch.ops.pyg.index_sort(ints(900, -3, 2), 1)[0].tolist() == [-3, 2, 900]

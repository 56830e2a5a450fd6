import pytest
import torch

from contract.case import pointers, values
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel
# Around the size of a chunk, with empty groups between, and not starting on a chunk's edge.
SIZES = [3, 0, 127, 128, 129, 1, 0, 1500, 31, 256, 2]


def with_awkward_values(src):
    """Ties everywhere, and NaN and infinities here and there."""
    src = src.round() if src.is_floating_point() else src
    if src.is_floating_point():
        for value in "nan", "inf", "-inf":
            src[torch.rand(src.shape) < 0.002] = float(value)
    return src


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64, torch.int64])
def test_long_and_short_segments(reduce, dtype, isa):
    indptr = pointers(SIZES) + 5
    for width in 1, 3, 8, 33:
        src = with_awkward_values(values(dtype, 2, int(indptr[-1]) + 7, width))
        assert_as_on_cpu(getattr(OPS, f"segment_{reduce}_csr"), src, indptr[None], exact=True)


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("width", [1, 3, 20])
def test_segments_with_bunches_of_chunks(reduce, width, isa):
    sizes = [[70, 4095, 0, 4096, 4097, 2 * 4096 + 300], [0, 5 * 4096 + 100, 0, 0, 0, 1]]
    indptr = torch.stack([pointers(each) + 5 for each in sizes])
    src = values(torch.float32, 2, int(indptr.max()) + 7, width).round()
    assert_as_on_cpu(getattr(OPS, f"segment_{reduce}_csr"), src, indptr, exact=True)


@pytest.mark.parametrize("groups", [1, 15, 16, 17, 255, 256, 257, 5000])
def test_each_member_finds_its_group(groups):
    indptr = pointers((torch.randint(2, [groups]) * torch.randint(1, 9, [groups])).tolist()) + 300
    src = torch.randn(int(indptr[-1]) + 300)
    assert_as_on_cpu(OPS.softmax_csr, src, indptr, 0)


@pytest.mark.parametrize("reduce", ["min", "max"])
def test_long_groups_in_which_nobody_wins(reduce):
    lowest = torch.iinfo(torch.int64).min if reduce == "max" else torch.iinfo(torch.int64).max
    for src in torch.full([900, 4], float("nan")), torch.full([900, 4], lowest):
        indptr = pointers([1, 0, 899])
        assert_as_on_cpu(getattr(OPS, f"segment_{reduce}_csr"), src, indptr, exact=True)
        assert_as_on_cpu(
            getattr(OPS, f"scatter_{reduce}"), src, torch.arange(900) % 2, 0, exact=True
        )


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("index_shape", [(1, 2500, 1), (2, 2500, 1), (1, 2500, 3), (2, 2500, 3)])
@pytest.mark.parametrize("groups", [2, 700])
def test_each_kind_of_index(reduce, index_shape, groups, isa):
    src = with_awkward_values(values(torch.float32, 2, 2500, 3))
    index = torch.randint(groups, index_shape)
    for initial in None, values(torch.float32, 2, groups + 1, 3).round():
        assert_as_on_cpu(getattr(OPS, f"scatter_{reduce}"), src, index, 1, initial, exact=True)


@pytest.mark.parametrize("members", [1, 5, 513, 2896, 2897, 4097, 12_287, 12_288, 12_289])
@pytest.mark.parametrize("groups", [1, 512, 513, 300_000])
def test_the_sort_is_stable(members, groups):
    """All tie, so each winner must be its group's first member."""
    index = torch.randint(min(groups, 40), [members]) * (groups // min(groups, 40))
    assert_as_on_cpu(OPS.scatter_max, torch.ones(members), index, 0, None, groups, exact=True)


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("limit", [3, 2**18, 2**62])
def test_a_sort_of_more_tiles_than_a_block_has_threads(limit):
    assert_as_on_cpu(OPS.index_sort, torch.randint(limit, [2_500_000]))


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("width", [1, 20, 132])
def test_enough_groups_to_fill_the_device(reduce, width, isa):
    src = with_awkward_values(values(torch.float32, 500_000, width))
    index = (torch.rand(500_000) ** 3 * 40_000).long()
    assert_as_on_cpu(getattr(OPS, f"scatter_{reduce}"), src, index, 0, exact=True)


def test_a_sorted_index_for_each_batch():
    index = torch.randint(9, [3, 800]).sort().values
    src = with_awkward_values(values(torch.bfloat16, 3, 800, 4))
    assert_as_on_cpu(OPS.segment_min_coo, src, index, exact=True)
    assert_as_on_cpu(OPS._gather, src[:, :9], index, 1, None, True)


def test_products_of_long_groups(isa):
    src = torch.tensor([-1.0, 1.0, 2.0, 0.5], dtype=torch.float64)[torch.randint(4, [1200, 3])]
    index = torch.randint(3, [1200])
    assert_as_on_cpu(OPS.scatter_mul, src, index, 0, exact=True)
    assert_as_on_cpu(OPS._product_of_others, src, index, 0, None, exact=True)


@pytest.mark.parametrize("width", [1, 4, 6, 40])
def test_gather_and_softmax_of_long_segments(width):
    indptr = pointers(SIZES) + 5
    members = int(indptr[-1]) + 7
    assert_as_on_cpu(OPS._gather_csr, torch.randn(len(SIZES), width), indptr, members, True)
    src = torch.randn(2, members, width)
    assert_as_on_cpu(OPS.softmax_csr, src, indptr, 1, atol=1e-8)
    assert_as_on_cpu(OPS._softmax_csr_backward, torch.randn_like(src), src, indptr, 1, atol=1e-6)


def test_softmax_of_awkward_values():
    indptr = pointers([1, 1, 2, 2, 300, 20_000])
    src = torch.randn(int(indptr[-1]), 5) * 5
    src[:, 0] = src[:, 0].sort().values
    for column, value in enumerate(["nan", "inf", "-inf"], 1):
        src[[0, 2, 3, 4, 100, 9000], column] = float(value)
    assert_as_on_cpu(OPS.softmax_csr, src, indptr, 0, atol=1e-12)
    assert_as_on_cpu(OPS._softmax_csr_backward, torch.randn_like(src), src, indptr, 0, atol=1e-6)


@pytest.mark.parametrize("position", [0, 1, 255, 256, 1024, 6999])
def test_a_bad_index_is_found_wherever_it_lies(position):
    for value, message in (9, "holds 9"), (-1, "must not be negative, but holds -1"):
        index = torch.zeros(7000, dtype=torch.int64)
        index[position] = value
        with pytest.raises(RuntimeError, match=f"index {message} at position {position}"):
            OPS.scatter_sum(torch.ones(7000), index, 0, None, 9)
    if position:
        index = (torch.arange(7000) < position).long()
        with pytest.raises(RuntimeError, match=f"falls from 1 to 0 at position {position}"):
            OPS.segment_sum_coo(torch.ones(7000), index)

"""The scatter family's corner cases, with the right values written out."""

import math

import pytest
import torch
from torch import tensor

from opwheel import ops

NAN, INF = math.nan, math.inf
INDEX, INDPTR = tensor([0, 0, 2, 2]), tensor([0, 2, 2, 4])
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(params=[1, 3, 20])
def columns(request):
    """Repeats a vector across as many columns as take the scalar, narrow or wide path."""
    return lambda *items, dtype=None: tensor(items, dtype=dtype)[:, None].repeat(1, request.param)


def same(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=0, equal_nan=True)


def test_empty_group_of_a_max():
    values, arg = ops.scatter_max(tensor([-1.0, -2, -3]), tensor([0, 0, 2]), dim_size=4)
    assert (values.tolist(), arg.tolist()) == ([-1, 0, -3, 0], [0, 3, 2, 3])


def test_first_of_a_tie_takes_the_whole_gradient(columns):
    src = columns(5.0, 5.0, 1.0, 1.0).requires_grad_()
    ops.scatter_min(src, tensor([1, 1, 0, 0]), 0)[0].sum().backward()
    same(src.grad, columns(1, 0, 1, 0))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce, sign", [("max", 1), ("min", -1)])
def test_nan_and_infinity_never_win(columns, isa, dtype, reduce, sign):
    src = columns(NAN, -INF * sign, NAN, 2.0, dtype=dtype)
    limit = -sign * torch.finfo(dtype).max
    for (values, arg), without_winner in [
        (getattr(ops, f"scatter_{reduce}")(src.flip(0), INDEX.flip(0), 0), 0),
        (getattr(ops, f"segment_{reduce}_coo")(src, INDEX), 0),
        (getattr(ops, f"segment_{reduce}_csr")(src, INDPTR), limit),
        (getattr(torch.ops.opwheel, f"spmm_{reduce}")(INDPTR, torch.arange(4), None, src), limit),
    ]:
        same(values, columns(without_winner, 0, 2, dtype=dtype))
        same(arg[:2], columns(4, 4))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64, torch.int8])
def test_lowest_value_is_ordinary(columns, dtype):
    lowest = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).min
    values, arg = ops.scatter_max(columns(lowest, lowest, dtype=dtype), tensor([1, 0]), 0)
    same(values, columns(lowest, lowest, dtype=dtype))
    same(arg, columns(1, 0))


def test_empty_product_is_one():
    assert ops.scatter_mul(tensor([2.0, 3]), tensor([1, 1])).tolist() == [1, 6]
    assert ops.scatter_mul(torch.zeros(0), INDEX[:0], dim_size=2).tolist() == [1, 1]


def test_gradient_of_a_product_with_zeros():
    src = tensor([0.0, 2, 0, 0], requires_grad=True)
    ops.scatter_mul(src, INDEX).sum().backward()
    assert src.grad.tolist() == [2, 0, 0, 0]


def test_float16_gradient_of_a_product_does_not_overflow_on_the_way():
    src = tensor([512, 512, 2**-8], dtype=torch.float16, requires_grad=True)
    ops.scatter_mul(src, tensor([0, 0, 0])).backward(tensor([2**-10], dtype=torch.float16))
    assert src.grad.tolist() == [2**-9, 2**-9, 256]


def test_error_gives_the_position_in_the_index_as_passed():
    index = tensor([[0, 0, 0], [0, 9, 0]])
    for given, dim, position in [
        (index, 1, r"\[1, 1\]"),
        (index[:, :, None].expand(2, 3, 4), 1, r"\[1, 1, 0\]"),
        (index, 0, r"\[1, 1\]"),
        (index.t().contiguous()[:, 1], 1, "1"),
    ]:
        with pytest.raises(RuntimeError, match=f"index holds 9 at position {position}, but"):
            ops.scatter_sum(torch.ones(2, 3, 4), given, dim, dim_size=2)


def test_integer_means_round_as_upstream(columns):
    src = columns(-1, -2, 1, 2)
    same(ops.scatter_mean(src, INDEX, 0), columns(-2, 0, 1))
    same(ops.segment_mean_coo(src, INDEX), columns(-1, 0, 1))
    same(ops.segment_mean_csr(src, INDPTR), columns(-1, 0, 1))


@pytest.mark.beyond_emulation
def test_mean_of_more_ones_than_float32_counts():
    assert ops.scatter_mean(torch.ones(20_000_000), tensor([0])).tolist() == [1]


def test_an_overflow_changes_no_other_group(columns, isa):
    src = columns(*[3e38] * 3, *torch.rand(99).tolist())
    means = ops.segment_mean_csr(src, tensor([0, 3, 102]))
    same(means, torch.cat([src[:1], ops.segment_mean_csr(src, tensor([3, 102]))]))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_long_groups_have_the_same_bits_with_an_index_for_each_column(reduce):
    src, index = torch.randn(1024, 9), torch.randperm(1024) % 3 // 2
    each_column = index[:, None].repeat(1, 9)
    same(*[ops.scatter(src, each, 0, reduce=reduce) for each in (index, each_column)])


def test_integer_sums_wrap_as_those_of_torch():
    src = tensor([100, 100], dtype=torch.int8)
    expected = src.new_zeros(1).scatter_add_(0, INDEX[:2], src)
    torch.testing.assert_close(ops.scatter_sum(src, INDEX[:2]), expected)


def test_mean_of_small_integers_does_not_overflow():
    assert ops.scatter_mean(tensor([100, 100], dtype=torch.int8), INDEX[:2]).tolist() == [100]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_accumulate_in_float32(columns, dtype):
    src = columns(*[0] * 5000, *[1] * 5000, dtype=dtype)
    same(ops.scatter_mean(src, torch.zeros(10_000, dtype=torch.long), 0), columns(0.5))
    same(ops.segment_sum_csr(src, tensor([0, 10_000])), columns(5000, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("width", [1, 2, 64])
def test_16_bit_floats_convert_as_torch_does(isa, dtype, width):
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    for other in torch.zeros_like(every), every, every.roll(1), every[torch.randperm(2**16)]:
        src = torch.stack([every.view(-1, width), other.view(-1, width)], 1).view(-1, width)
        total, indptr = every.double() + other.double(), torch.arange(0, len(src) + 1, 2)
        same(ops.segment_sum_csr(src, indptr).flatten(), total.float().to(dtype))
        same(ops.segment_mean_csr(src, indptr).flatten(), (total / 2).float().to(dtype))


def test_first_segment_starts_from_its_own_place_in_out(columns):
    out = columns(10.0, 20.0, 30.0)
    same(ops.segment_sum_coo(columns(1.0, 2.0, 3.0), tensor([1, 1, 2]), out), columns(10, 23, 33))


def test_members_outside_indptr_get_no_gradient():
    src = torch.ones(5, requires_grad=True)
    ops.segment_mean_csr(src, tensor([1, 3, 4])).sum().backward()
    assert src.grad.tolist() == [0, 0.5, 0.5, 1, 0]


def test_hessian_of_squared_segment_sums():
    def loss(src):
        return ops.segment_sum_csr(src, tensor([0, 2, 3])).pow(2).sum()

    hessian = torch.autograd.functional.hessian(loss, tensor([1.0, 2, 3]))
    assert hessian.tolist() == [[2, 2, 0], [2, 2, 0], [0, 0, 2]]


def test_backward_keeps_only_what_it_needs():
    src, saved = torch.ones(4, 3, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each), lambda _: None):
        ops.scatter_sum(src, INDEX, 0)
    assert [each.dtype for each in saved] == [torch.int64]


def test_changing_the_index_before_backward_is_caught():
    index = INDEX.clone()
    result = ops.scatter_sum(torch.ones(4, requires_grad=True), index)
    index.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_unsorted_index_is_found_wherever_threads_meet(set_threads):
    set_threads(2)
    count = 2**17
    for position in range(count // 16, count, count // 16):
        index = torch.arange(count)
        index[position] -= 2
        with pytest.raises(RuntimeError, match=f"sorted, .* at position {position}"):
            ops.segment_sum_coo(torch.ones(count), index)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("width", [1, 24])
def test_large_input_against_torch(reduce, width):
    src, index = torch.randn(200_000, width).double(), torch.randint(5000, (200_000,))
    order = index.argsort()
    groups = src[order].split(index.bincount().tolist())
    expected = torch.stack([getattr(group, reduce.replace("max", "amax"))(0) for group in groups])
    torch.testing.assert_close(ops.scatter(src, index, 0, reduce=reduce), expected)
    torch.testing.assert_close(ops.segment_coo(src[order], index[order], reduce=reduce), expected)


@pytest.mark.parametrize("columns", [1, 3])
def test_an_empty_src_has_the_groups_of_its_index_whatever_the_strides(columns):
    expanded = torch.tensor([[0], [4]]).expand(2, columns)
    for index in expanded, expanded.contiguous():
        assert ops.scatter_sum(torch.zeros(2, columns, 0), index, 0).shape == (5, columns, 0)


def test_sizes_that_overflow_beside_an_empty_one():
    src = torch.zeros(0, 1, 1).expand(0, 2**40, 2**40)
    with pytest.raises(RuntimeError, match=r"scatter_sum: src has shape \[0, .* is too large"):
        torch.ops.opwheel.scatter_sum(src, torch.zeros(0).long(), 0)


def test_a_complex_sum():
    src = torch.tensor([1 + 2j, 3 - 4j])
    assert torch.ops.opwheel.scatter_sum(src, torch.tensor([0, 0])).tolist() == [4 - 2j]

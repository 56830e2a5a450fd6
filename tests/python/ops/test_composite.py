import math

import pytest
import torch
from torch import tensor

from opwheel import ops
from support.torchscript import trace

INDEX = tensor([2, 0, 2, 0, 0, 3, 2])
COMPOSITES = [ops.scatter_softmax, ops.scatter_log_softmax, ops.scatter_logsumexp, ops.scatter_std]


def test_softmax_and_its_logarithm():
    src = torch.randn(3, 7).double() * 300
    for group in 0, 2, 3:
        members = group == INDEX
        part = src[:, members]
        torch.testing.assert_close(ops.scatter_softmax(src, INDEX)[:, members], part.softmax(1))
        logarithms = ops.scatter_log_softmax(src, INDEX)
        torch.testing.assert_close(logarithms[:, members], part.log_softmax(1))


def test_logsumexp():
    src = torch.randn(7, 2).double() * 300
    expected = [src[group == INDEX].logsumexp(0) for group in range(5)]
    expected = torch.stack(expected).nan_to_num(neginf=0)
    torch.testing.assert_close(ops.scatter_logsumexp(src, INDEX, 0, dim_size=5), expected)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
def test_values_that_are_not_finite_give_what_torch_gives(name, requires_grad):
    odd = tensor([-math.inf, math.inf, math.nan, 1])
    pairs = torch.cartesian_prod(odd, odd).requires_grad_(requires_grad)
    result = getattr(ops, f"scatter_{name}")(pairs.flatten(), torch.arange(32) // 2)
    torch.testing.assert_close(result, getattr(pairs, name)(1).flatten(), equal_nan=True)


def test_logsumexp_tells_a_masked_group_from_an_empty_one():
    src = tensor([-math.inf, -math.inf, 2], requires_grad=True)
    result = ops.scatter_logsumexp(src, tensor([0, 0, 1]), dim_size=3)
    assert result.tolist() == [-math.inf, 2, 0]
    assert torch.autograd.grad(result[1], src)[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("scale", [1e-30, 1e20, 1e38])
def test_std_whose_squares_leave_float32(scale):
    src = (tensor([3.0, 3, -2, 0]) * scale).requires_grad_()
    exact = src.detach().double().requires_grad_()
    result = ops.scatter_std(src, tensor([0, 0, 0, 0]))[0]
    torch.testing.assert_close(result, exact.std().float(), rtol=1e-6, atol=0)
    (result + exact.std()).backward()
    torch.testing.assert_close(src.grad, exact.grad.float())


@pytest.mark.beyond_emulation
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
def test_long_groups_keep_up_with_float64(name):
    src = (torch.arange(400_000) // 2 % 2 * 0.3).view(-1, 2)
    result = getattr(ops, f"scatter_{name}")(src.flatten(), torch.arange(400_000) % 2)
    exact = getattr(src.double(), name)(0).flatten()
    torch.testing.assert_close(result.double(), exact, rtol=2e-6, atol=0)


@pytest.mark.parametrize("op", [ops.scatter_softmax, ops.scatter_log_softmax])
@pytest.mark.parametrize("dim_size", [None, 10**16])
def test_cost_of_a_softmax_does_not_follow_an_id(op, dim_size):
    src, grad = torch.randn(7, 16, requires_grad=True), torch.randn(7, 16)
    near, far = op(src, INDEX, 0), op(src, INDEX * 10**15, 0, dim_size=dim_size)
    assert torch.equal(near, far)
    assert torch.equal(*[torch.autograd.grad(each, src, grad)[0] for each in (near, far)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_logsumexp_into_a_large_out(dtype):
    src, small = torch.randn(7).to(dtype), tensor([1, 2, -math.inf, math.nan], dtype=dtype)
    large = torch.cat([small, torch.ones(9000, dtype=dtype)])
    ops.scatter_logsumexp(src, INDEX, out=small)
    assert ops.scatter_logsumexp(src, INDEX, out=large) is large
    torch.testing.assert_close(large[:4], small, equal_nan=True)
    assert (large[4:] == 1).all()


def test_logsumexp_includes_out():
    out = tensor([0.0, 7, -math.inf, -math.inf])
    assert ops.scatter_logsumexp(tensor([0.0, 3]), tensor([0, 2]), out=out) is out
    torch.testing.assert_close(out, tensor([math.log(2), 7, 3, -math.inf]))


@pytest.mark.parametrize("unbiased", [True, False])
def test_std(unbiased):
    src = torch.randn(7)
    spread = [float(src[group == INDEX].std(unbiased=unbiased)) for group in (0, 2)]
    result = ops.scatter_std(src, INDEX, unbiased=unbiased)
    torch.testing.assert_close(result, tensor([spread[0], 0, spread[1], 0]))


def test_std_adds_out_to_the_squares():
    out = tensor([7.0])
    assert ops.scatter_std(tensor([1.0, 3]), tensor([0, 0]), out=out) is out
    torch.testing.assert_close(out, tensor([3.0]))


@pytest.mark.parametrize("op", COMPOSITES)
def test_gradients(op):
    src = torch.randn(7, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda src: op(src, INDEX, 0), src)
    assert torch.autograd.gradgradcheck(lambda src: op(src, INDEX, 0), src)


@pytest.mark.parametrize("op", COMPOSITES)
def test_a_trace_made_without_gradients_can_be_trained(op):
    src = torch.randn(7, 2, dtype=torch.float64)
    traced = trace(lambda src, index: op(src, index, 0), (src, INDEX))
    assert torch.autograd.gradcheck(lambda src: traced(src, INDEX), src.requires_grad_())


@pytest.mark.parametrize("op", [ops.scatter_logsumexp, ops.scatter_std])
def test_gradients_through_out(op):
    src, out = (torch.rand(size, dtype=torch.float64, requires_grad=True) for size in (7, 4))
    assert torch.autograd.gradcheck(lambda src, out: op(src, INDEX, 0, out + 1), (src, out))


@pytest.mark.parametrize("op", COMPOSITES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_are_computed_in_float32(op, dtype):
    src = torch.randn(7).to(dtype)
    result = op(src, INDEX)
    assert result.dtype == dtype
    assert result.tolist() == op(src.float(), INDEX).to(dtype).tolist()


@pytest.mark.parametrize("op", COMPOSITES)
def test_empty_and_bad_input(op):
    assert op(torch.zeros(0, 3), INDEX[:0], 0).shape == (0, 3)
    with pytest.raises(ValueError, match=f"{op.__name__}: src must be of a floating dtype"):
        op(INDEX, INDEX)
    with pytest.raises(RuntimeError, match="index holds 3 at position 5, but dim_size is 3"):
        op(torch.zeros(7), INDEX, dim_size=3)

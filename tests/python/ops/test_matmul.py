"""What the functions segment_matmul and grouped_matmul add to their ops."""

import pytest
import torch

from opwheel import ops
from support import torchscript

PTR = torch.tensor([1, 3, 3, 6])


def by_slices(inputs, other, bias):
    runs = [inputs[PTR[i] : PTR[i + 1]] @ other[i] + bias[i] for i in range(3)]
    return torch.nn.functional.pad(torch.cat(runs), [0, 0, 1, 1])


def layer(dtype=None):
    return [torch.randn(x, dtype=dtype, requires_grad=True) for x in ((7, 4), (3, 4, 5), (3, 5))]


@pytest.mark.parametrize("scripted", [False, True])
def test_a_bias_reaches_the_rows_of_its_run(scripted):
    function = torchscript.script(ops.segment_matmul) if scripted else ops.segment_matmul
    leaves, grad = layer(), torch.randn(7, 5)
    results = function(leaves[0], PTR, *leaves[1:]), by_slices(*leaves)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each, leaves, grad) for each in results))


def test_complex_layers():
    leaves, grad = layer(torch.complex128), torch.randn(7, 5, dtype=torch.complex128)
    inputs, other, bias = leaves
    results = ops.segment_matmul(inputs, PTR, other, bias), by_slices(*leaves)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each, leaves, grad) for each in results))
    torch.testing.assert_close(ops.grouped_matmul([inputs], [other[0]]), [inputs @ other[0]])


def test_a_bias_of_long_runs_without_gradients():
    inputs, other, bias = torch.randn(7, 4), torch.randn(3, 4, 30_000), torch.randn(3, 30_000)
    actual = ops.segment_matmul(inputs, PTR, other, bias)
    torch.testing.assert_close(actual, by_slices(inputs, other, bias))


@pytest.mark.transforms
def test_vmap_of_a_bias_alone():
    (inputs, other, _), biases = layer(), torch.randn(2, 3, 5)
    actual = torch.vmap(lambda bias: ops.segment_matmul(inputs, PTR, other, bias))(biases)
    torch.testing.assert_close(actual, torch.stack([by_slices(inputs, other, x) for x in biases]))


def test_16_bit_input_meets_float32_weights_under_autocast():
    inputs, other, bias = layer()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = ops.segment_matmul(inputs.bfloat16(), PTR, other, bias)
        (product,) = ops.grouped_matmul([inputs], [other[0]], [torch.ones(5)])
    assert out.dtype == product.dtype == torch.bfloat16
    # As it is taken outside autocast, the backward pass must not meet a mix.
    (out.sum() + product.sum()).backward()
    assert bias.grad.tolist() == [[2] * 5, [0] * 5, [3] * 5]
    assert other.grad.dtype == torch.float32


def test_biases_that_do_not_fit():
    inputs, other, _ = layer()
    with pytest.raises(ValueError, match=r"bias must have shape \[3, 5\], but has shape \[3\]"):
        ops.segment_matmul(inputs, PTR, other, torch.ones(3))
    with pytest.raises(ValueError, match=r"biases must have as many .* has 1, but has 0"):
        ops.grouped_matmul([inputs], [other[0]], [])


@pytest.mark.parametrize(
    "form", [lambda x: x[0], lambda x: x.expand(2, 7, 4), torch.Tensor.to_sparse]
)
def test_grouped_matmul_takes_what_a_linear_layer_does(form):
    x, linear = torch.randn(7, 4), torch.nn.Linear(4, 5)
    actual = ops.grouped_matmul([x, form(x)], [linear.weight.t()] * 2, [linear.bias] * 2)
    torch.testing.assert_close(actual, [linear(x), linear(form(x))])


def test_a_script_keeps_its_lists():
    def twice(x, y):
        inputs, others = [x], [y]
        first = torch.ops.pyg.grouped_matmul(inputs, others)
        return first[0] + torch.ops.pyg.grouped_matmul(inputs, others)[0]

    x = torch.ones(2, 2)
    assert torchscript.script(twice)(x, x).tolist() == [[4, 4], [4, 4]]

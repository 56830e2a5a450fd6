"""opwheel.ops and the upstream names, on tensors that the caller has put on the device."""

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from opwheel import ops
from support import devices
from support.function_calls import all_calls_of, functions_but


def outcome(function, arguments, device):
    """The results, and the gradients of their sum."""
    arguments = tree_map_only(torch.Tensor, lambda each: each.to(device, copy=True), arguments)
    leaves = [each for each in tree_leaves(arguments) if is_float(each)]
    for leaf in leaves:
        leaf.requires_grad_()
    torch.manual_seed(1)
    # `out` is written to, so it must be no leaf.
    results = tree_leaves(function(*tree_map_only(torch.Tensor, torch.clone, arguments)))
    results = [each for each in results if each is not None]
    losses = [each.sin().sum() for each in results if each.requires_grad]
    grads = torch.autograd.grad(losses, leaves, allow_unused=True) if losses else ()
    return [*results, *(grad for grad in grads if grad is not None)]


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point()


def assert_same_on(device, function, arguments):
    actual = outcome(function, arguments, device)
    assert {each.device.type for each in actual} == {device}
    with devices.on_cpu():
        expected = outcome(function, arguments, "cpu")
    torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", functions_but(lambda case: not case.on_cuda))
def test_function(name, device):
    function, calls_of = all_calls_of(name)
    calls = calls_of(12)
    # Without weights, torch's own generator for the device shuffles the edges.
    assert_same_on(device, function, calls[1:] if name == "graclus_cluster" else calls)


def test_no_boxes_at_all(device):
    assert_same_on(device, lambda image: ops.roi_align(image, [], 2), [torch.randn(0, 3, 4, 4)])


def test_an_upstream_name_writes_into_out(device):
    def call(src, index, out):
        return torch.ops.torch_scatter.scatter_max(src, index, 0, out, None), out

    assert_same_on(device, call, [torch.randn(9, 2), torch.arange(9) % 4, torch.randn(4, 2)])

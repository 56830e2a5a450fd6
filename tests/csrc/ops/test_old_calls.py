"""Model files that old upstream releases wrote."""

import pytest
import torch

import opwheel
from opwheel._cli.inspect import custom_ops
from support.old_calls import OLD_CALLS, save_old_call, save_with_call


@pytest.mark.parametrize("name", OLD_CALLS)
def test_the_file_loads_and_runs(name, tmp_path):
    _, inputs_for, expected = OLD_CALLS[name]
    path, inputs = save_old_call(name, tmp_path / "old.pt"), inputs_for(5)
    torch.testing.assert_close(opwheel.load_model(path)(*inputs), expected(*inputs), rtol=0, atol=0)
    assert custom_ops(path) == {name.partition(".")[0]: "ok"}


def test_a_new_empty_tensor_has_a_gradient_and_no_elements():
    new_empty = torch.ops.torchvision._new_empty_tensor_op
    source = torch.ones(2, requires_grad=True)
    new_empty(source, [3, 0]).sum().backward()
    assert source.grad.tolist() == [0, 0]
    with pytest.raises(RuntimeError, match=r"_new_empty: shape must hold a 0, but is \[3, 1\]"):
        new_empty(source, [3, 1])
    with pytest.raises(RuntimeError, match=r"_new_empty: .* shape must not be negative, but is -1"):
        new_empty(source, [0, -1])


def test_a_walk_with_one_result(tmp_path):
    """Its arguments are today's, so no overload can tell it apart."""
    call = "ops.torch_cluster.random_walk(a, b, c, 2, 1., 1.)"
    model = opwheel.load_model(save_with_call(tmp_path / "old.pt", call, 3))
    ring = torch.arange(4), torch.tensor([1, 2, 0])
    assert model(*ring, torch.tensor([0, 2])).tolist() == [[0, 1, 2], [2, 0, 1]]

"""Message passing, with hubs that take several passes and rows wider than a warp."""

import pytest
import torch

from support.as_on_cpu import assert_as_on_cpu, misaligned

ops = torch.ops.opwheel


def ends(count, in_order):
    """Node 0 has half of the edges."""
    index = torch.randint(300, (2, count)) * torch.randint(2, (2, count))
    return index.sort().values if in_order else index


@pytest.mark.parametrize(
    "count, row", [(40_000, (1, 2)), (900, (3, 5)), (700, (2, 70)), (900, (3, 8)), (600, (1, 132))]
)
@pytest.mark.parametrize("in_order", [False, True])
def test_every_kernel(count, row, in_order):
    def small(*shape):
        """Halves, so that sums are exact and extremes tie."""
        return torch.randint(-3, 4, shape) / 2

    left, right, att, weight = small(300, *row), small(300, *row), small(*row), small(count, row[0])
    first, second = ends(count, in_order)
    messages, pairs = (left, first, second, weight, 300), (left, right, first, second)
    assert_as_on_cpu(ops.edge_sum, *messages, exact=True)
    assert_as_on_cpu(ops._edge_extreme, *messages, False, exact=True)
    assert_as_on_cpu(ops._edge_extreme_backward, right, *messages, True)
    assert_as_on_cpu(ops.edge_dot, *pairs, exact=True)
    assert_as_on_cpu(ops.edge_leaky_dot, *pairs, att, 0.25, exact=True)
    assert_as_on_cpu(ops._edge_leaky_dot_backward, weight, *pairs, att, 0.25, exact=True)
    assert_as_on_cpu(ops._edge_softmax_backward, weight.flip(0), weight, first)


def test_alignment_does_not_change_a_sum():
    (first, second), grad = ends(500, False), torch.randn(500, 2)

    def sums(left, right, att):
        pairs = left, right, first, second
        return (
            ops.edge_sum(left, first, second, grad, 300),
            ops.edge_leaky_dot(*pairs, att, 0.25),
            *ops._edge_leaky_dot_backward(grad, *pairs, att, 0.25),
        )

    operands = torch.randn(300, 2, 8), torch.randn(300, 2, 8), torch.randn(2, 8)
    torch.testing.assert_close(sums(*map(misaligned, operands)), sums(*operands), rtol=0, atol=0)

import math

import pytest
import torch

from contract.case import ints
from support.as_on_cpu import assert_as_on_cpu

OPS = torch.ops.opwheel


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("dtype, dims", [(torch.float32, 1), (torch.float32, 3), (torch.double, 4)])
def test_basis_on_knots_and_past_both_ends(degree, dtype, dims):
    pseudo = torch.rand(60, dims, dtype=dtype) * 2.1 - 0.1
    pseudo[:9] = torch.arange(9)[:, None] / 8
    spline = pseudo, ints(8, 5, 1, 4)[:dims], ints(0, 1, 0, 1)[:dims], degree
    basis, _ = assert_as_on_cpu(OPS.spline_basis, *spline, exact=True)
    assert_as_on_cpu(OPS._spline_basis_backward, torch.randn_like(basis), *spline)


@pytest.mark.parametrize("edge", [0, 128, 699])
def test_a_bad_position_is_found_wherever_it_lies(edge):
    pseudo = torch.rand(700, 2)
    pseudo[edge, 1] = math.nan
    with pytest.raises(RuntimeError, match=rf"pseudo holds nan at position \[{edge}, 1\]"):
        OPS.spline_basis(pseudo, ints(3, 3), ints(0, 0), 1)


def test_more_weights_than_int64_can_number():
    with pytest.raises(RuntimeError, match="pseudo has 3 dimensions"):
        OPS.spline_basis(torch.rand(2, 3), ints(2**30, 2**30, 8), ints(0, 0, 0), 1)


@pytest.mark.parametrize(
    "dtype, edges, terms, kernels, in_channels, out_channels",
    [
        (torch.float32, 300, 4, 5, 1, 32),  # thin matrices
        (torch.float32, 50, 3, 40, 33, 17),  # too few edges to gather
        (torch.float32, 64, 1, 2, 16, 16),
        (torch.float32, 129, 3, 4, 32, 32),
        (torch.float32, 301, 2, 9, 33, 70),
        (torch.float64, 200, 2, 6, 65, 17),
    ],
)
def test_weighting_and_its_gradients(dtype, edges, terms, kernels, in_channels, out_channels):
    """Small whole numbers make the sums exact. Matrix 0 has most terms, and the last has none."""

    def whole(*shape):
        return torch.randint(-3, 4, shape).to(dtype)

    x, grad = whole(edges, in_channels), whole(edges, out_channels)
    weight = whole(kernels, in_channels, out_channels)
    index = (torch.rand(edges, terms) ** 4 * (kernels - 1)).long()
    # Neither may leak into the other rows of a tile.
    x[7, 0], weight[-1] = math.nan, math.nan
    operands = x, weight, whole(edges, terms), index
    assert_as_on_cpu(OPS.spline_weighting, *operands, exact=True)
    assert_as_on_cpu(OPS._spline_weighting_backward, grad, *operands, exact=True)
    assert_as_on_cpu(OPS._spline_weighting_weight_backward, grad, *operands, exact=True)

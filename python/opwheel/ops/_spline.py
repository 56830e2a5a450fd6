"""The two halves of a convolution with B-spline kernels."""

from typing import Tuple

import torch
from torch import Tensor


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int
) -> Tuple[Tensor, Tensor]:
    """The B-splines that are not 0 at each edge's coordinates.

    Args:
        pseudo: [E, D], from 0 to 1.
        kernel_size: [D], the count of control points along each axis.
        is_open_spline: [D]; an axis that is not open wraps around.
        degree: 1, 2 or 3.

    Returns:
        Their values and the numbers of their control points, both [E, (degree + 1) ** D].
    """
    return torch.ops.opwheel.spline_basis(pseudo, kernel_size, is_open_spline, degree)


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """For each edge e, the sum over s of `basis[e, s] * x[e] @ weight[weight_index[e, s]]`.

    `x` is [E, in], `weight` is [control points, in, out], and the result [E, out].
    """
    return torch.ops.opwheel.spline_weighting(x, weight, basis, weight_index)

"""A graph convolution whose kernel is a B-spline over the edges' coordinates."""

from typing import Optional

from torch import Tensor

from opwheel.ops import scatter_mean, scatter_sum, spline_basis, spline_weighting


def spline_conv(
    x: Tensor,
    edge_index: Tensor,
    pseudo: Tensor,
    weight: Tensor,
    kernel_size: Tensor,
    is_open_spline: Tensor,
    degree: int = 1,
    norm: bool = True,
    root_weight: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
) -> Tensor:
    """For each node i, the sum over its edges (i, j) of `x[j]` times the kernel at that edge.

    Args:
        x: [N, in], or [N].
        edge_index: [2, E].
        pseudo: [E, D] or [E], from 0 to 1.
        weight: [control points, in, out].
        kernel_size: [D], the count of control points along each axis.
        is_open_spline: [D]; an axis that is not open wraps around.
        degree: 1, 2 or 3.
        norm: Take the mean, and not the sum.
        root_weight: [in, out]; adds `x @ root_weight`.
        bias: [out].
    """
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise ValueError(
            "opwheel::spline_conv: edge_index must have shape [2, E], "
            f"but has shape {list(edge_index.shape)}"
        )
    features = x[:, None] if x.dim() == 1 else x
    places = pseudo[:, None] if pseudo.dim() == 1 else pseudo
    basis, controls = spline_basis(places, kernel_size, is_open_spline, degree)
    messages = spline_weighting(features.index_select(0, edge_index[1]), weight, basis, controls)
    if norm:
        result = scatter_mean(messages, edge_index[0], 0, None, x.size(0))
    else:
        result = scatter_sum(messages, edge_index[0], 0, None, x.size(0))
    if root_weight is not None:
        result = result + features @ root_weight
    return result if bias is None else result + bias

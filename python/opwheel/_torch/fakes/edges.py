"""Message passing along a list of edges."""

from __future__ import annotations

from torch import Tensor

from .shapes import check_rank, contiguous_like, fake, resized


@fake("edge_sum", "_edge_extreme")
def into_nodes(
    src: Tensor, source: Tensor, target: Tensor, weight: Tensor | None, dim_size: int, *_: object
) -> Tensor:
    check_rank("src", src, 2, or_more=True)
    return resized(src, 0, dim_size)


@fake("_edge_extreme_backward")
def edge_extreme_backward(
    out_grad: Tensor, src: Tensor, source: Tensor, target: Tensor, weight: Tensor | None, *_: object
) -> tuple[Tensor, Tensor]:
    return contiguous_like(src), src.new_empty([0] if weight is None else weight.shape)


@fake("edge_dot", "edge_leaky_dot")
def scores(left: Tensor, right: Tensor, left_index: Tensor, *_: object) -> Tensor:
    check_rank("left", left, 2, or_more=True)
    check_rank("left_index", left_index, 1)
    return left.new_empty([left_index.size(0), *left.shape[1:-1]])


@fake("_edge_leaky_dot_backward")
def edge_leaky_dot_backward(
    out_grad: Tensor,
    left: Tensor,
    right: Tensor,
    left_index: Tensor,
    right_index: Tensor,
    att: Tensor,
    negative_slope: float,
) -> tuple[Tensor, ...]:
    return tuple(map(contiguous_like, (left, right, att)))


@fake("edge_softmax", "_edge_softmax_backward")
def edge_softmax(src: Tensor, *_: object) -> Tensor:
    return contiguous_like(src)

"""The scatter family."""

from __future__ import annotations

import torch
from torch import Tensor

from .shapes import (
    BadShapeError,
    check_rank,
    contiguous_like,
    fake,
    resized,
    size_from_values,
    with_positions,
)


def _last_dim(name: str, index: Tensor, src: Tensor) -> int:
    check_rank(name, index, 1, or_more=True)
    if index.dim() > src.dim():
        raise BadShapeError(
            f"{name} has shape {list(index.shape)}, "
            f"which is more dimensions than src's {list(src.shape)}"
        )
    return index.dim() - 1


def _like_initial(src: Tensor, initial: Tensor) -> Tensor:
    check_rank("out (initial)", initial, src.dim())
    return src.new_empty(initial.shape)


@fake("scatter_sum", "scatter_mean", "scatter_mul")
def scatter(
    src: Tensor, index: Tensor, dim: int, initial: Tensor | None, dim_size: int | None
) -> Tensor:
    if initial is not None:
        return _like_initial(src, initial)
    return resized(src, dim, size_from_values() if dim_size is None else dim_size)


@fake("scatter_min", "scatter_max")
def scatter_extreme(
    src: Tensor, index: Tensor, dim: int, initial: Tensor | None, dim_size: int | None
) -> tuple[Tensor, Tensor]:
    return with_positions(scatter(src, index, dim, initial, dim_size))


@fake("segment_sum_coo", "segment_mean_coo", "_segment_mean_coo")
def segment_coo(src: Tensor, index: Tensor, initial: Tensor | None, dim_size: int | None) -> Tensor:
    return scatter(src, index, _last_dim("index", index, src), initial, dim_size)


@fake("segment_min_coo", "segment_max_coo")
def segment_extreme_coo(
    src: Tensor, index: Tensor, initial: Tensor | None, dim_size: int | None
) -> tuple[Tensor, Tensor]:
    return with_positions(segment_coo(src, index, initial, dim_size))


@fake("segment_sum_csr", "segment_mean_csr")
def segment_csr(src: Tensor, indptr: Tensor, initial: Tensor | None) -> Tensor:
    return resized(src, _last_dim("indptr", indptr, src), torch.sym_max(indptr.size(-1) - 1, 0))


@fake("segment_min_csr", "segment_max_csr")
def segment_extreme_csr(
    src: Tensor, indptr: Tensor, initial: Tensor | None
) -> tuple[Tensor, Tensor]:
    return with_positions(segment_csr(src, indptr, initial))


@fake("gather_coo")
def gather_coo(src: Tensor, index: Tensor) -> Tensor:
    return resized(src, _last_dim("index", index, src), index.size(-1))


@fake("gather_csr")
def gather_csr(src: Tensor, indptr: Tensor, initial: Tensor | None) -> Tensor:
    if initial is not None:
        return _like_initial(src, initial)
    return resized(src, _last_dim("indptr", indptr, src), size_from_values())


@fake("_gather")
def gather(src: Tensor, index: Tensor, dim: int, size: int | None, mean: bool) -> Tensor:
    if size is None:
        index_dim = 0 if index.dim() == 1 else dim + src.dim() if dim < 0 else dim
        size = index.size(index_dim) if index_dim < index.dim() else 1
    return resized(src, dim, size)


@fake("_gather_csr")
def gather_csr_sized(src: Tensor, indptr: Tensor, size: int, mean: bool) -> Tensor:
    return resized(src, _last_dim("indptr", indptr, src), size)


@fake("_read_winners")
def read_winners(src: Tensor, arg: Tensor, dim: int) -> Tensor:
    return src.new_empty(arg.shape)


@fake("_write_winners")
def write_winners(src: Tensor, arg: Tensor, dim: int, size: int) -> Tensor:
    return resized(src, dim, size)


@fake("_product_of_others")
def product_of_others(src: Tensor, *_: object) -> Tensor:
    return src.new_empty(src.shape, dtype=torch.promote_types(src.dtype, torch.float32))


@fake("_updates")
def updates(src: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return with_positions(contiguous_like(src))


@fake("softmax_csr", "_softmax_csr_backward", "_softmax_csr_backward_from_result")
@fake("_sum_of_group", "_max_of_group", "_checked_for_out")
def like_src(src: Tensor, *_: object) -> Tensor:
    return contiguous_like(src)

"""What the fake kernels of every family share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, TypeVar

import torch
from torch import Tensor

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

KERNELS: dict[str, Callable[..., Any]] = {}


class BadShapeError(Exception):
    """Its text lacks the op's name, which the caller adds."""


def fake(*ops: str) -> Callable[[Kernel], Kernel]:
    """The kernel gets every argument of the schema, by position."""

    def add(kernel: Kernel) -> Kernel:
        KERNELS.update(dict.fromkeys(ops, kernel))
        return kernel

    return add


def size_from_values() -> Any:
    try:
        context = torch.library.get_ctx()
    except RuntimeError:
        raise BadShapeError("the result's size depends on values, which meta lacks") from None
    return context.new_dynamic_size()


def check_rank(name: str, tensor: Tensor, rank: int, or_more: bool = False) -> None:
    if tensor.dim() < rank or (tensor.dim() > rank and not or_more):
        wanted = f"{'at least ' * or_more}{rank}-dimensional"
        raise BadShapeError(f"{name} must be {wanted}, but has shape {list(tensor.shape)}")


def resized(src: Tensor, dim: int, size: int) -> Tensor:
    if not -src.dim() <= dim < src.dim():
        raise BadShapeError(f"dim is {dim}, but src has shape {list(src.shape)}")
    shape = list(src.shape)
    shape[dim] = size
    return src.new_empty(shape)


def contiguous_like(tensor: Tensor) -> Tensor:
    """Every result is contiguous, whatever the strides of the arguments."""
    return tensor.new_empty(tensor.shape)


def like_if(wanted: bool, tensor: Tensor | None) -> Tensor | None:
    return contiguous_like(tensor) if wanted and tensor is not None else None


def indices(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape, dtype=torch.int64)


def with_positions(values: Tensor) -> tuple[Tensor, Tensor]:
    return values, indices(values, values.shape)

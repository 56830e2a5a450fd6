"""Dense products, and arithmetic on chosen rows."""

from __future__ import annotations

import torch
from torch import Tensor

from .shapes import BadShapeError, check_rank, fake


@fake("segment_matmul")
def segment_matmul(input: Tensor, ptr: Tensor, other: Tensor) -> Tensor:
    check_rank("input", input, 2)
    check_rank("other", other, 3)
    return input.new_empty([input.size(0), other.size(2)])


@fake("_segment_outer")
def segment_outer(input: Tensor, ptr: Tensor, other: Tensor) -> Tensor:
    check_rank("input", input, 2)
    check_rank("ptr", ptr, 1)
    check_rank("other", other, 2)
    return input.new_empty([torch.sym_max(ptr.size(0) - 1, 0), input.size(1), other.size(1)])


@fake("grouped_matmul", "_grouped_matmul")
def grouped_matmul(
    input: list[Tensor],
    other: list[Tensor],
    transposes_input: bool = False,
    transposes_other: bool = False,
) -> list[Tensor]:
    if len(other) != len(input):
        raise BadShapeError(
            f"other must have as many tensors as input, which has {len(input)}, "
            f"but has {len(other)}"
        )
    for i, (left, right) in enumerate(zip(input, other)):
        check_rank(f"input[{i}]", left, 2)
        check_rank(f"other[{i}]", right, 2)
    rows, columns = int(transposes_input), int(not transposes_other)
    return [x.new_empty([x.size(rows), y.size(columns)]) for x, y in zip(input, other)]


def _sampled_rows(left: Tensor, left_index: Tensor | None, dtype: torch.dtype) -> Tensor:
    check_rank("left", left, 2)
    if left_index is None:
        return left.new_empty(left.shape, dtype=dtype)
    check_rank("left_index", left_index, 1)
    return left.new_empty([left_index.size(0), left.size(1)], dtype=dtype)


@fake("sampled_op")
def sampled_op(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None, op: str
) -> Tensor:
    converts = op == "div" and not left.is_floating_point()
    return _sampled_rows(left, left_index, torch.float32 if converts else left.dtype)


@fake("_sampled_op")
def sampled_op_wide(left: Tensor, right: Tensor, left_index: Tensor | None, *_: object) -> Tensor:
    is_double = torch.float64 in (left.dtype, right.dtype)
    return _sampled_rows(left, left_index, torch.float64 if is_double else torch.float32)

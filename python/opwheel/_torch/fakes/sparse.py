"""The sparse family."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .shapes import (
    check_rank,
    contiguous_like,
    fake,
    indices,
    like_if,
    resized,
    size_from_values,
    with_positions,
)


@fake("ind2ptr")
def ind2ptr(ind: Tensor, size: int) -> Tensor:
    return indices(ind, [size + 1])


@fake("ptr2ind")
def ptr2ind(ptr: Tensor, count: int) -> Tensor:
    return indices(ptr, [count])


@fake("non_diag_mask")
def non_diag_mask(row: Tensor, col: Tensor, rows: int, columns: int, offset: int) -> Tensor:
    check_rank("row", row, 1)
    # No matrix is larger, and a symbolic size less the offset must stay within int64.
    offset = max(min(offset, 2**62), -(2**62))
    diagonal = torch.sym_max(torch.sym_min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    return row.new_empty([row.size(0) + diagonal], dtype=torch.bool)


@fake("spmm_sum", "spmm_mean", "_spmm", "_spmm_extreme")
def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, dense: Tensor, *_: object) -> Tensor:
    check_rank("rowptr", rowptr, 1)
    check_rank("dense", dense, 2, or_more=True)
    return resized(dense, -2, rowptr.size(0) - 1)


@fake("spmm_min", "spmm_max")
def spmm_extreme(
    rowptr: Tensor, col: Tensor, value: Tensor | None, dense: Tensor
) -> tuple[Tensor, Tensor]:
    return with_positions(spmm(rowptr, col, value, dense))


@fake("_spmm_transposed")
def spmm_transposed(
    rowptr: Tensor, col: Tensor, value: Tensor | None, src: Tensor, columns: int, *_: object
) -> Tensor:
    return resized(src, -2, columns)


@fake("_spmm_sampled")
def spmm_sampled(rowptr: Tensor, col: Tensor, src: Tensor, *_: object) -> Tensor:
    return src.new_empty(col.shape)


@fake("spspmm_sum")
def spspmm_sum(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    columns: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    entries, given = [size_from_values()], value_b if value_a is None else value_a
    value = None if given is None else given.new_empty(entries)
    return indices(rowptr_a, rowptr_a.shape), indices(col_a, entries), value


@fake("_spspmm_sum")
def spspmm_sum_for_traces(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    rowptr, col, value = spspmm_sum(*arguments)
    return rowptr, col, indices(col, [0]) if value is None else value


@fake("_spspmm_sum_backward")
def spspmm_sum_backward(
    out_grad: Tensor,
    rowptr: Tensor,
    col: Tensor,
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    for_a: bool,
    for_b: bool,
) -> tuple[Tensor | None, Tensor | None]:
    return (
        out_grad.new_empty(col_a.shape) if for_a else None,
        out_grad.new_empty(col_b.shape) if for_b else None,
    )


@fake("generalized_spmm_sum", "generalized_spmm_min", "generalized_spmm_max")
def generalized_spmm(
    entries: Tensor, values: Tensor, input: Tensor, rows: int, add: bool
) -> Tensor:
    check_rank("input", input, 2)
    return resized(input, 0, rows)


@fake("generalized_rspmm_sum", "generalized_rspmm_min", "generalized_rspmm_max")
def generalized_rspmm(
    entries: Tensor, values: Tensor, relation: Tensor, input: Tensor, rows: int, add: bool
) -> Tensor:
    return generalized_spmm(entries, values, input, rows, add)


@fake("_generalized_spmm_backward")
def generalized_spmm_backward(
    out_grad: Tensor,
    entries: Tensor,
    values: Tensor,
    relation: Tensor | None,
    input: Tensor,
    add: bool,
    extreme: int,
    for_values: bool,
    for_input: bool,
    for_relation: bool,
) -> tuple[Tensor | None, ...]:
    return like_if(for_values, values), like_if(for_input, input), like_if(for_relation, relation)


@fake("index_sort")
def index_sort(values: Tensor) -> tuple[Tensor, Tensor]:
    return with_positions(contiguous_like(values))

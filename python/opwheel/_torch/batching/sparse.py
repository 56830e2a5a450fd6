"""spmm. Where the matrix differs between samples, they become the blocks of one diagonal."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .calls import Call, is_below, joined_pointers, require, rule, shifted, steps

_MATRIX = "rowptr", "col", "value"


def _stacked(operand: Tensor) -> Tensor:
    """From [B, ..., N, K] to [..., B * (N + 1), K]."""
    zeros = operand.new_zeros(*operand.shape[:-2], 1, operand.size(-1))
    return torch.cat([operand, zeros], -2).movedim(0, -3).flatten(-3, -2)


def _apart(stacked: Tensor, samples: int, rows: int) -> Tensor:
    """The reverse."""
    blocks = stacked.reshape(*stacked.shape[:-2], samples, rows + 1, stacked.size(-1))
    return blocks[..., :rows, :].movedim(-3, 0)


def _run_on_blocks(call: Call, columns: int) -> Any:
    """Each block gains a row and a column of zeros, for the entries that lie in no row."""
    require(call.rank("col") == 1)
    entries = call.given["col"].size(0)
    rowptr, is_in_row = joined_pointers(call, "rowptr", entries)
    # One dense operand serves all blocks, and is not repeated.
    is_shared = "dense" in call.given and not call.is_mapped("dense")
    step = 0 if is_shared else columns + 1
    col = call.once("col")
    col = shifted(call, torch.where(is_in_row, col, columns), is_below(col, columns), step)

    changes: dict[str, Any] = {"rowptr": rowptr, "col": col.flatten(), "columns": call.size * step}
    if call.given.get("value") is not None:
        changes["value"] = call.whole("value").flatten(0, 1)
    if call.given.get("arg") is not None:
        arg = call.once("arg")
        changes["arg"] = _stacked(shifted(call, arg, is_below(arg, entries), entries))
    if "src" in call.given:
        changes["src"] = _stacked(call.whole("src"))
    if "dense" in call.given:
        changes["dense"] = _stacked(call.once("dense"))
    return call.run(**changes)


def _run_on_one_matrix(call: Call) -> Any:
    return call.run(**{name: call[name] for name in _MATRIX})


@rule("spmm_sum", "spmm_mean", "spmm_min", "spmm_max", "_spmm", "_spmm_extreme")
def spmm(call: Call) -> Any:
    require(call.rank("dense") >= 2)
    if not call.is_mapped(*_MATRIX):
        return _run_on_one_matrix(call)
    results = _run_on_blocks(call, call.given["dense"].size(-2))
    rows, entries = call.given["rowptr"].size(0) - 1, call.given["col"].size(0)
    if isinstance(results, Tensor):
        return _apart(results, call.size, rows)
    product, arg = (_apart(each, call.size, rows) for each in results)
    return product, (arg - steps(call, arg, entries)).clamp(max=entries)


@rule("_spmm_transposed")
def spmm_transposed(call: Call) -> Tensor:
    require(call.rank("src") >= 2 and call["columns"] >= 0)
    if not call.is_mapped(*_MATRIX):
        return _run_on_one_matrix(call)
    return _apart(_run_on_blocks(call, call["columns"]), call.size, call["columns"])


@rule("_spmm_sampled")
def spmm_sampled(call: Call) -> Tensor:
    """Always in blocks, since it sums over leading dimensions."""
    require(call.rank("src") >= 2 and call.rank("dense") >= 2)
    dots = _run_on_blocks(call, call.given["dense"].size(-2))
    return dots.reshape(call.size, call.given["col"].size(0))

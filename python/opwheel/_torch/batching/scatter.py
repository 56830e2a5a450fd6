"""The scatter family, whose ops take leading dimensions as they are."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..formulas import as_tuple
from .calls import Call, RefusedError, everywhere, joined_pointers, require, rule

_REDUCTIONS = "sum", "mean", "min", "max"


def _own_dim(call: Call) -> int:
    """Counted from the front of one sample."""
    rank = call.rank("src")
    require(-rank <= call["dim"] < rank)
    return call["dim"] % rank


def _leading(call: Call, name: str) -> Tensor:
    """Of an index that lines up with the leading dimensions."""
    require(call.rank(name) > 0)
    return call.once(name)


def _check_one_size(call: Call, name: str, highest: int, remedy: str) -> None:
    """The folded call takes the size from the highest value of all samples."""
    if not call.is_mapped(name) or call[name].numel() == 0:
        return
    if not everywhere(call[name].reshape(call.size, -1).amax(1) == highest):
        raise RefusedError(f"{name} gives the samples results of different sizes; pass {remedy}")


def _check_count_of_groups(call: Call, results: Any, dim: int) -> None:
    if call["initial"] is None and call["dim_size"] is None:
        _check_one_size(call, "index", as_tuple(results)[0].size(dim) - 1, "dim_size")


@rule("_gather", "_product_of_others", "_sum_of_group", "_max_of_group")
def by_index(call: Call) -> Any:
    dim, index = _own_dim(call), call["index"]
    if call.rank("index") > 1:
        index = _leading(call, "index")
    elif call.is_mapped("index"):
        index = index.reshape(call.size, *[1] * dim, call.given["index"].numel())
    return call.run(index=index, dim=dim + 1)


@rule("scatter_mul", *(f"scatter_{each}" for each in _REDUCTIONS))
def scatter(call: Call) -> Any:
    results = by_index(call)
    _check_count_of_groups(call, results, _own_dim(call) + 1)
    return results


@rule("gather_coo")
def by_leading_index(call: Call) -> Any:
    return call.run(index=_leading(call, "index"))


@rule("_segment_mean_coo", *(f"segment_{each}_coo" for each in _REDUCTIONS))
def segment_coo(call: Call) -> Any:
    results = by_leading_index(call)
    _check_count_of_groups(call, results, call.rank("index"))
    return results


@rule("_gather_csr", *(f"segment_{each}_csr" for each in _REDUCTIONS))
def by_pointers(call: Call) -> Any:
    return call.run(indptr=_leading(call, "indptr"))


@rule("gather_csr")
def gather_csr(call: Call) -> Tensor:
    result = by_pointers(call)
    if call["initial"] is None:
        _check_one_size(call, "indptr", result.size(call.rank("indptr")), "out")
    return result


@rule("_read_winners", "_write_winners")
def by_winners(call: Call) -> Tensor:
    return call.run(dim=_own_dim(call) + 1)


@rule("softmax_csr", "_softmax_csr_backward")
def softmax_csr(call: Call) -> Tensor:
    dim = _own_dim(call)
    if not call.is_mapped("ptr"):
        return call.run(ptr=call["ptr"], dim=dim + 1)

    # The op takes one `ptr`, so the samples go end to end.
    shape = call.whole("src").transpose(1, dim + 1).shape
    ptr, is_in_run = joined_pointers(call, "ptr", shape[1])
    is_in_run = is_in_run.reshape(*shape[:2], *[1] * (len(shape) - 2))
    values = {}
    for name in {"src", "out_grad"} & set(call.given):
        require(call.given[name].shape == call.given["src"].shape)
        require(call[name].is_floating_point())
        values[name] = torch.where(is_in_run, call.whole(name).transpose(1, dim + 1), 0.0)
    result = call.run(ptr=ptr, dim=0, **{name: x.flatten(0, 1) for name, x in values.items()})
    return torch.where(is_in_run, result.reshape(shape), 0.0).transpose(1, dim + 1)


@rule("_checked_for_out")
def checked_for_out(call: Call) -> Tensor:
    if not call.is_mapped("out"):
        raise RefusedError("out must be mapped too, since each sample has a result of its own")
    return call.run()

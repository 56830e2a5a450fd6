"""Our ops' checks on values, in standard operators."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ._graph import Size, Value
from ._lowerings.arrays import at_least, is_finite, narrow, take, unless, widened

Arguments = dict[str, Any]
# An argument's name, and where its values are wrong.
Faults = Iterator[tuple[str, Value]]


def _outside(name: str, given: Arguments, end: Size | None = None) -> Faults:
    if given.get(name) is not None:
        index = given[name].to(torch.int64)
        yield name, index < 0 if end is None else (index < 0) | (index >= end)


def _unsorted(name: str, given: Arguments, end: Size | None = None) -> Faults:
    yield from _outside(name, given, end)
    if given.get(name) is not None:
        index = given[name].to(torch.int64)
        yield name, narrow(index, -1, 1) < narrow(index, -1, 0, -1)


def _pointers(name: str, given: Arguments, members: Value) -> Faults:
    if given.get(name) is not None:
        yield from _unsorted(name, given, members + 1)
        yield name, (given[name].size(-1) == 0) & (members > 0)


def _unlike(name: str, given: Arguments, other: str) -> Faults:
    """It must have a value for each row of the other."""
    if given.get(name) is not None:
        yield name, given[name].size(0) != given[other].size(0)


def _count_of_groups(given: Arguments, dim: Any) -> Size | None:
    return given["dim_size"] if given["initial"] is None else take(given["initial"].sizes(), dim)


def _last_dim(index: Value) -> Size:
    return index.known_rank - 1 if index.known_rank else index.graph.op("Size", index.sizes()) - 1


def _size_along(tensor: Value, index: Value) -> Value:
    return take(tensor.sizes(), _last_dim(index))


def _scatter(given: Arguments) -> Faults:
    yield from _outside("index", given, _count_of_groups(given, given["dim"]))


def _segment_coo(given: Arguments) -> Faults:
    yield from _unsorted("index", given, _count_of_groups(given, _last_dim(given["index"])))


def _segment_csr(given: Arguments) -> Faults:
    yield from _pointers("indptr", given, _size_along(given["src"], given["indptr"]))


def _of_group(given: Arguments) -> Faults:
    yield from _outside("index", given, given["dim_size"])


def _gather(given: Arguments) -> Faults:
    yield from _outside("index", given, take(given["src"].sizes(), given["dim"]))


def _gather_coo(given: Arguments) -> Faults:
    yield from _unsorted("index", given, _size_along(given["src"], given["index"]))


def _gather_csr(given: Arguments) -> Faults:
    indptr, groups = given["indptr"], _size_along(given["src"], given["indptr"])
    if given["initial"] is None:
        yield from _unsorted("indptr", given)
    else:
        yield from _pointers("indptr", given, _size_along(given["initial"], indptr))
    yield "indptr", at_least(indptr.size(-1), 1) != groups + 1


def _softmax(given: Arguments) -> Faults:
    yield from _pointers("ptr", given, take(given["src"].sizes(), given["dim"]))


def _ind2ptr(given: Arguments) -> Faults:
    yield from _unsorted("ind", given, given["size"])


def _ptr2ind(given: Arguments) -> Faults:
    yield from _unsorted("ptr", given)
    ptr = given["ptr"].to(torch.int64)
    yield "ptr", (take(ptr, 0) != 0) | (take(ptr, -1) != given["count"])


def _non_diag_mask(given: Arguments) -> Faults:
    yield from _unsorted("row", given, given["rows"])
    yield from _outside("col", given, given["columns"])
    row, col = given["row"].to(torch.int64), given["col"].to(torch.int64)
    is_same_row = narrow(row, 0, 1) == narrow(row, 0, 0, -1)
    yield "col", is_same_row & (narrow(col, 0, 1) < narrow(col, 0, 0, -1))
    yield "col", col - row == given["offset"]


def _spmm(given: Arguments) -> Faults:
    yield from _pointers("rowptr", given, given["col"].size(0))
    yield from _outside("col", given, given["dense"].size(-2))


def _nms(given: Arguments) -> Faults:
    yield from _unlike("scores", given, "boxes")
    yield from _unlike("idxs", given, "boxes")


def _box_iou(given: Arguments) -> Faults:
    for name in "boxes1", "boxes2":
        yield name, given[name].size(-1) != 4


def _rois(given: Arguments) -> Faults:
    image = take(widened(given["rois"]), 0, axis=1)
    yield "rois", ~((image > -1) & (image < given["input"].size(0).to(image.dtype)))


def _batch(name: str, given: Arguments) -> Faults:
    yield from _unsorted(name, given)
    if given.get(name) is not None and given[name].dtype.is_floating_point:
        labels = widened(given[name])
        yield name, labels.graph.op("Floor", labels) != labels


def _clouds(given: Arguments) -> Faults:
    if given.get("ratios") is not None:
        ratios = given["ratios"].to(torch.float64)
        yield "ratios", ~(is_finite(ratios) & (ratios >= 0))
    for name, suffix in ("src", ""), ("x", "_x"), ("y", "_y"):
        if name in given:
            if given[name].dtype.is_floating_point:
                yield name, ~is_finite(widened(given[name]))
            yield from _batch(f"batch{suffix}", given)
            yield from _unlike(f"batch{suffix}", given, name)
            yield from _pointers(f"ptr{suffix}", given, given[name].size(0))


def _spline_basis(given: Arguments) -> Faults:
    is_open = given["is_open_spline"].to(torch.int64) != 0
    intervals = given["kernel_size"].to(torch.int64) - is_open.to(torch.int64) * given["degree"]
    yield "kernel_size", intervals < 0
    pseudo = widened(given["pseudo"])
    positions = pseudo * intervals.to(pseudo.dtype)
    yield "pseudo", ~((positions > -1) & (positions < 2.0**60))


def _spline_weighting(given: Arguments) -> Faults:
    yield from _outside("weight_index", given, given["weight"].size(0))


_CHECKS: dict[str, Callable[[Arguments], Faults]] = {
    r"scatter_\w+": _scatter,
    r"segment_\w+_coo": _segment_coo,
    r"segment_\w+_csr": _segment_csr,
    "_(sum|max)_of_group": _of_group,
    "_gather": _gather,
    "gather_coo": _gather_coo,
    "gather_csr": _gather_csr,
    "softmax_csr": _softmax,
    "ind2ptr": _ind2ptr,
    "ptr2ind": _ptr2ind,
    "non_diag_mask": _non_diag_mask,
    r"_?spmm_(sum|mean|min|max|extreme)": _spmm,
    "nms|batched_nms": _nms,
    "box_iou": _box_iou,
    "roi_align|roi_pool": _rois,
    "fps|knn|nearest|radius": _clouds,
    "spline_basis": _spline_basis,
    "spline_weighting": _spline_weighting,
}


def checked(schema: Any, arguments: Sequence[Any]) -> list[Any]:
    """The arguments of one of our ops, each behind the checks on it."""
    given = {declared.name: value for declared, value in zip(schema.arguments, arguments)}
    for pattern, find_faults in _CHECKS.items():
        if re.fullmatch(f"opwheel::({pattern})", schema.name):
            for name, is_wrong in list(find_faults(given)):
                given[name] = unless(is_wrong, given[name], f"{schema.name}: bad {name}")
    return list(given.values())

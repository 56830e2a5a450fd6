"""What an op's results will be, before the model runs.

The fake kernels know. They are run on outlines of tensors, whose sizes are formulas in the op's
arguments, as csrc/binding/onnxruntime/shape_rules.h reads them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import torch
from torch._library.fake_impl import set_ctx_getter
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from .._torch.fakes.shapes import KERNELS, BadShapeError
from ._graph import CannotExportError, Value

_HIGHEST_RANK = 6


@dataclass(frozen=True)
class _Size:
    """The product of `factors`, plus `added`. Without factors, it is not known."""

    factors: tuple[str, ...] = ()
    added: int = 0
    is_clamped: bool = False

    def __add__(self, other: _Size | int) -> _Size:
        if isinstance(other, _Size) or self.is_clamped:
            return _Size()
        return replace(self, added=self.added + other)

    def __sub__(self, other: _Size | int) -> _Size:
        return _Size() if isinstance(other, _Size) else self + -other

    def __mul__(self, other: _Size | int) -> _Size:
        other = other if isinstance(other, _Size) else _Size((str(other),))
        are_products = all(each.factors and not each.added for each in (self, other))
        return _Size(self.factors + other.factors) if are_products else _Size()

    def __floordiv__(self, other: _Size | int) -> _Size:
        return _Size()

    __radd__, __rmul__ = __add__, __mul__
    __rfloordiv__ = __pow__ = __rpow__ = __floordiv__

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> _Size:
        """The library clamps every size at 0."""
        is_clamp = function is torch.sym_max and args[1] == 0
        return replace(args[0], is_clamped=True) if is_clamp else _Size()

    def __str__(self) -> str:
        return "*".join(self.factors) + f"{self.added:+}" * bool(self.added)


@dataclass(frozen=True)
class ResultType:
    dtype: torch.dtype
    sizes: tuple[_Size | int, ...] | None  # None if not even the rank is known

    @property
    def constant_sizes(self) -> list[int | None] | None:
        if self.sizes is None:
            return None
        return [each if isinstance(each, int) else None for each in self.sizes]

    @property
    def rule(self) -> str:
        sizes = self.sizes
        if sizes is None or any(not x.factors if isinstance(x, _Size) else x < 0 for x in sizes):
            return "?"
        return f"[{','.join(map(str, sizes))}]"


class _UnknownRankError(Exception):
    """Its argument names the tensor."""


class _Outline:
    """As much of a tensor as the fake kernels use."""

    def __init__(self, name: str, dtype: torch.dtype | Value, sizes: Sequence[Any] | None) -> None:
        self._name, self._dtype, self._sizes = name, dtype, sizes

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype.dtype if isinstance(self._dtype, Value) else self._dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        if self._sizes is None:
            raise _UnknownRankError(self._name)
        return tuple(self._sizes)

    def dim(self) -> int:
        return len(self.shape)

    def size(self, dim: int) -> Any:
        return self.shape[dim]

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def new_empty(self, shape: Sequence[Any], dtype: torch.dtype | None = None) -> _Outline:
        return _Outline("a result", dtype or self.dtype, shape)


def _outline_of(name: str, kind: str, given: Any, ranks: dict[str, int]) -> Any:
    """A rule cannot name an item of a list."""
    if isinstance(given, (list, tuple)):
        return [_outline_of(f"{name}[{i}]", kind[:-2], x, ranks) for i, x in enumerate(given)]
    if not isinstance(given, Value):
        return given
    is_named = name.isidentifier()
    if kind == "int":
        return _Size((name,) * is_named)
    if kind != "Tensor":
        return given
    rank = ranks.get(name, given.known_rank)
    sizes = None if rank is None else [_Size((f"{name}.{d}",) * is_named) for d in range(rank)]
    return _Outline(name, given, sizes)


def _outcomes(op: Any, arguments: Sequence[Any], ranks: dict[str, int]) -> Iterator[Any]:
    """The older exporter can lose a rank. Then each that the op takes is tried."""
    pairs = zip(op["arguments"], arguments)
    outlines = [_outline_of(x["name"], x["type"], given, ranks) for x, given in pairs]
    try:
        results = KERNELS[op["name"].partition("::")[2]](*outlines)
    except _UnknownRankError as error:
        for rank in range(_HIGHEST_RANK + 1):
            yield from _outcomes(op, arguments, {**ranks, error.args[0]: rank})
    except (BadShapeError, IndexError) as error:
        if not ranks:
            raise CannotExportError(error) from None
    else:
        yield tree_map(_type_of, results if isinstance(results, tuple) else (results,))


def _type_of(result: Any) -> Any:
    """A number stays as it is."""
    return ResultType(result.dtype, result.shape) if isinstance(result, _Outline) else result


def _in_common(first: Any, *others: Any) -> Any:
    if not isinstance(first, ResultType) or all(each == first for each in others):
        return first
    shapes = [each.sizes or () for each in (first, *others)]
    if len(set(map(len, shapes))) > 1:
        return ResultType(first.dtype, None)
    sizes = (each[0] if len(set(each)) == 1 else _Size() for each in zip(*shapes))
    return ResultType(first.dtype, tuple(sizes))


def result_types(op: Any, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """For each result of an op of the table: a ResultType, None, or a list of them or of sizes."""
    try:
        with set_ctx_getter(lambda: SimpleNamespace(new_dynamic_size=_Size)):
            outcomes = list(_outcomes(op, arguments, {}))
    except TypeError:
        pairs = zip(op["arguments"], arguments)
        computed = [x["name"] for x, y in pairs if isinstance(y, Value) and x["type"] != "Tensor"]
        if not computed:
            raise
        raise CannotExportError(
            f"{' or '.join(computed)} must be a constant, but the model computes it"
        ) from None
    if not outcomes:
        raise CannotExportError("the ranks of its arguments do not fit it")
    leaves = [tree_flatten(each)[0] for each in outcomes]
    return tree_unflatten(list(map(_in_common, *leaves)), tree_flatten(outcomes[0])[1])

"""Tells whether a `message` is the neighbour's features, times a weight or not.

It runs the code on symbols, which allow that and nothing else. So it needs no source, and serves
users' layers as well.
"""

from __future__ import annotations

import dis
import functools
import inspect
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any, NoReturn

from torch import Tensor

_RESHAPES = {"view", "reshape", "unsqueeze"}
_HANDLERS = "SETUP_FINALLY", "PUSH_EXC_INFO"


class _Symbol:
    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("it depends on values")

    __bool__ = __eq__ = __hash__ = __iter__ = __format__ = _refuse


@dataclass(frozen=True, eq=False)
class Weight(_Symbol):
    """An argument, and the calls that give it its shape."""

    name: str
    steps: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    def _then(self, method: str, *numbers: Any) -> Weight:
        return replace(self, steps=(*self.steps, (method, numbers)))

    def _by_numbers(self, method: str, numbers: tuple[Any, ...]) -> Weight:
        if not all(type(each) is int for each in numbers):
            self._refuse()
        return self._then(method, *numbers)

    def view(self, *sizes: Any) -> Weight:
        return self._by_numbers("view", sizes)

    def reshape(self, *sizes: Any) -> Weight:
        return self._by_numbers("reshape", sizes)

    def unsqueeze(self, dim: Any) -> Weight:
        return self._by_numbers("unsqueeze", (dim,))

    def __getitem__(self, key: Any) -> Weight:
        if key not in ((slice(None), None), (..., None)):
            self._refuse()
        return self._then("__getitem__", key)

    def of(self, value: Tensor) -> Tensor:
        for method, numbers in self.steps:
            value = getattr(value, method)(*numbers)
        return value


@dataclass(frozen=True, eq=False)
class Product(_Symbol):
    features: str  # the argument of `propagate`, without its _j
    weight: Weight | None = None

    def __mul__(self, weight: Any) -> Product:
        if self.weight is not None or type(weight) is not Weight:
            self._refuse()
        return replace(self, weight=weight)

    __rmul__ = __mul__
    # That would keep the dtype of the features.
    __imul__ = _Symbol._refuse


def parameters_of(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[1 : code.co_argcount]


@functools.lru_cache(maxsize=1024)
def product_of(code: CodeType, absent: frozenset[str]) -> Product | None:
    """`absent` names the arguments that are None."""
    names = parameters_of(code)
    takes_more = code.co_kwonlyargcount or code.co_flags & (
        inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    )
    if takes_more or code.co_freevars or not _RESHAPES.issuperset(code.co_names):
        return None
    if any(each.opname in _HANDLERS for each in dis.get_instructions(code)):
        return None
    symbols = [
        None if x in absent else Product(x[:-2]) if x.endswith("_j") else Weight(x) for x in names
    ]
    try:
        result = FunctionType(code, {"__builtins__": {}})(_Symbol(), *symbols)
    except Exception:
        return None
    return result if type(result) is Product else None

"""Gives the stable library its autocast. See Note [Autocast] in csrc/binding/operator.h.

csrc/binding/pinned/autocast.cpp is the twin of this for the pinned binding.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from ._table import Op, defaults_of, find_op, fragment, namespace_of
from ._untraced import untraced

# As torch's autocast, it leaves float64 alone.
_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)


def _is_castable(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _CASTABLE


def _cast(values: Iterable[Any], dtype: torch.dtype) -> tuple[Any, ...]:
    return tuple(value.to(dtype) if _is_castable(value) else value for value in values)


def register_autocast(op: Op) -> None:
    for key in "AutocastCPU", "AutocastCUDA":
        _register(op, key)


def _register(op: Op, key: str) -> None:
    overload = find_op(op["name"]).default
    defaults = defaults_of(overload)
    autocast_key = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    @untraced
    def kernel(*given: Any) -> Any:
        like = (given + defaults[len(given) :])[op["autocast_like"]]
        with torch._C._ExcludeDispatchKeyGuard(autocast_key):
            if not _is_castable(like) or len({x.dtype for x in given if _is_castable(x)}) == 1:
                return overload(*given)
            results = overload(*_cast(given, torch.float32))
            if isinstance(results, tuple):
                return _cast(results, like.dtype)
            return results.to(like.dtype)

    fragment(namespace_of(op["name"])).impl(overload, kernel, key)

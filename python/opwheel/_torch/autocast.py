"""Gives the stable library its autocast. See Note [Autocast] in csrc/binding/operator.h.

csrc/binding/pinned/autocast.cpp is the twin of this for the pinned binding.
"""

from __future__ import annotations

from typing import Any

import torch

from .._base.op_table import Op, namespace_of
from .table import defaults_of, find_op, fragment
from .untraced import untraced

# As torch's autocast, it leaves float64 alone.
_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)


def _castable_dtypes(value: Any) -> list[torch.dtype]:
    """Within a tensor, or in lists and tuples."""
    if isinstance(value, (list, tuple)):
        return [dtype for each in value for dtype in _castable_dtypes(each)]
    return [value.dtype] if isinstance(value, torch.Tensor) and value.dtype in _CASTABLE else []


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(_cast(each, dtype) for each in value)
    return value.to(dtype) if _castable_dtypes(value) else value


def register_autocast(op: Op) -> None:
    for key in "AutocastCPU", "AutocastCUDA":
        _register(op, key)


def _register(op: Op, key: str) -> None:
    overload = find_op(op["name"]).default
    defaults = defaults_of(overload)
    autocast_key = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    @untraced
    def kernel(*given: Any) -> Any:
        like = _castable_dtypes((given + defaults[len(given) :])[op["autocast_like"]])
        with torch._C._ExcludeDispatchKeyGuard(autocast_key):
            if not like or len(set(_castable_dtypes(given))) == 1:
                return overload(*given)
            return _cast(overload(*_cast(given, torch.float32)), like[0])

    fragment(namespace_of(op["name"])).impl(overload, kernel, key)

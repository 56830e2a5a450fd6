"""Changes what a function of another library does, and leaves it the same object.

Note [Detours]
Its functions are imported by name into many modules, users' too, and bound to layers that exist
already. So a function gets other code, and no name gets another function. Pickles are then as
before, and TorchScript finds the source through `__wrapped__`. Whatever records or transforms a
call takes the original, and so does a call for which the attempt gives None.
"""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any, Callable

import torch

from .._torch.compiling import is_undisturbed
from .._torch.untraced import untraced

Function = Callable[..., Any]

_DYNAMO_FUNCTIONS = "torch._dynamo.variables.functions"
# Before torch 2.3 it has a private name, and before 2.0 nothing compiles.
_IS_COMPILING = getattr(getattr(torch, "compiler", None), "is_compiling", None) or getattr(
    torch._utils, "is_compiling", bool
)


# These two run with the globals of the library's module, so all that they use is an argument.


def _detour(
    *given: Any, _is_compiling: Function, _attempt: Function, _original: Function, **named: Any
) -> Any:
    result = None if _is_compiling() else _attempt(given, named)
    return _original(*given, **named) if result is None else result


def _sequel(*given: Any, _then: Function, _original: Function, **named: Any) -> Any:
    result = _original(*given, **named)
    _then(result)
    return result


def _give_code(function: Any, template: Function, **helpers: Function) -> None:
    if hasattr(function, "__wrapped__"):
        return
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    for name in "__annotations__", "__qualname__", "__module__", "__kwdefaults__":
        setattr(original, name, getattr(function, name))
    function.__wrapped__ = original
    function.__kwdefaults__ = {**helpers, "_original": original}
    # A copy, since torch.compile limits how often it compiles one piece of code.
    function.__code__ = template.__code__.replace(co_name=function.__name__)
    function.__defaults__ = None
    # torch.compile remembers the parameters of each function that it has met.
    getattr(sys.modules.get(_DYNAMO_FUNCTIONS), "_spec_cache", {}).pop(function, None)


def add_detour(function: Function, attempt: Function) -> None:
    @untraced
    def guarded(given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if not is_undisturbed():
            return None
        try:
            return attempt(*given, **named)
        except RuntimeError as error:
            # Programs catch the errors that the library has for bad input.
            if "opwheel::" not in str(error):
                raise
        return None

    _give_code(function, _detour, _is_compiling=_IS_COMPILING, _attempt=guarded)


def follow_with(function: Function, then: Function) -> None:
    """`then` gets each result."""
    _give_code(function, _sequel, _then=then)

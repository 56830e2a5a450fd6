"""What torch.vmap does with each op.

Note [Rules for vmap]
A rule folds the batch into one call. It need not say what is wrong with bad input, but what is bad
for one sample must stay bad in that call, and not reach into the next sample. The samples then run
one by one, so that the error speaks of the caller's own shapes and values.
"""

from __future__ import annotations

from typing import Any

import torch

from ..._base.libtorch import imported_torch
from ..._base.op_table import Op
from ..formulas import as_tuple
from ..table import defaults_of, find_op, fragment, has_kernel
from ..untraced import untraced
from . import audio, dense, edges, scatter, sparse, vision  # noqa: F401  (they fill RULES)
from .calls import RULES, Call, RefusedError

_KEY = "FuncTorchBatched"


def supports_transforms() -> bool:
    return imported_torch().minor >= (2, 0)


def _stacked(values: Any) -> Any:
    """From each sample's value of one result."""
    if isinstance(values[0], list):
        return [_stacked(each) for each in zip(*values)]
    if not isinstance(values[0], torch.Tensor):
        if any(each != values[0] for each in values):
            raise RefusedError(f"a result that is no tensor differs between samples: {values}")
        return values[0]
    for each in values:
        if each.shape != values[0].shape:
            raise RefusedError(
                f"a result has shape {list(values[0].shape)} for one sample, "
                f"but {list(each.shape)} for another"
            )
    return torch.stack(values)


def _one_by_one(call: Call) -> tuple[Any, ...]:
    if call.size == 0:
        raise RefusedError("the batch is empty, so the shape of the result is not known")
    results = [as_tuple(call.op(*call.sample(i))) for i in range(call.size)]
    return tuple(_stacked(each) for each in zip(*results))


def _folded(call: Call, rule: Any) -> tuple[Any, ...]:
    try:
        return as_tuple(rule(call))
    except (RuntimeError, IndexError, ValueError) as error:
        failure = error
    _one_by_one(call)
    raise failure


def register_vmap_rule(op: Op) -> None:
    """torch.library.register_vmap would do, but only from torch 2.5 on."""
    name, overload = op["name"], find_op(op["name"]).default
    if has_kernel(name, _KEY):
        return
    names, defaults = [each["name"] for each in op["arguments"]], defaults_of(overload)
    rule = RULES.get(name.partition("::")[2])

    @untraced
    def kernel(*given: Any) -> Any:
        call = Call(overload, dict(zip(names, given + defaults[len(given) :])))
        was_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded(_KEY)
        torch._C._dispatch_tls_set_dispatch_key_excluded(_KEY, True)
        try:
            # The batch is that of a vmap further out.
            if not call.is_mapped(*names):
                return overload(*given)
            results = call.wrapped(_folded(call, rule) if rule else _one_by_one(call))
        except RefusedError as error:
            raise RuntimeError(f"{name}: under vmap, {error}") from None
        finally:
            torch._C._dispatch_tls_set_dispatch_key_excluded(_KEY, was_excluded)
        return results[0] if len(results) == 1 else results

    fragment("opwheel", "IMPL").impl(name, kernel, _KEY)

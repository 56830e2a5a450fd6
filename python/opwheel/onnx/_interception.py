"""Watches calls to torch.ops while an exporter traces a model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._torch.table import in_order
from .._torch.tracing import follow_sizes
from ._catalog import (
    USER_OPS,
    ExportError,
    aliases,
    becomes_node,
    cannot_export,
    check_has_translation,
    check_user_op,
    name_of,
    naming,
    op_names,
)
from ._graph import CannotExportError
from ._untraceable import is_traceable, trace_by_hand


def _trace(op: Any, name: str, given: Any, named: dict[str, Any]) -> Any:
    overload = getattr(op, "default", op)
    if becomes_node(name) and not is_traceable(overload._schema):
        return trace_by_hand(overload, given, named)
    position = aliases()[name]["out"] if name in aliases() else -1
    out = None
    if position >= 0:
        given, named = in_order(overload._schema, given, named), {}
        out = given[position]
    if out is not None:
        # The tracer would drop the write if the result is unused.
        given[position] = out.clone()
    results = op(*given, **named)
    first, *others = results if isinstance(results, (list, tuple)) else [results]
    follow_sizes(name, results, given, named)
    if out is None:
        return results
    return (out.copy_(first), *others) if others else out.copy_(first)


def check_floats_are_constant(arguments: Iterable[Any]) -> None:
    if any(isinstance(each, torch.SymFloat) for each in arguments):
        raise CannotExportError(
            "a float argument is computed from a size, and the dynamo exporter would fix its "
            "value. Pass dynamo=False"
        )


class Faults:
    """The dynamo exporter answers an error by tracing again, in a way that passes us by."""

    def __init__(self) -> None:
        self.certain: list[ExportError] = []
        # These count only if the export fails, since the exporter drops an op that is not needed.
        self.likely: list[ExportError] = []

    @contextmanager
    def noting(self, name: str) -> Iterator[None]:
        try:
            with naming(name):
                yield
        except ExportError as error:
            self.certain.append(error)
            raise
        except Exception as error:
            self.certain.append(cannot_export(name, repr(error)))
            raise self.certain[-1] from error


class OpCalls(TorchFunctionMode):
    def __init__(self, faults: Faults, stand_in: Any) -> None:
        """`stand_in` takes the place of users' ops under the dynamo exporter."""
        super().__init__()
        self._names, self._faults, self._stand_in = set(op_names()), faults, stand_in

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, name_of(func)
        if name is None or name not in self._names:
            return func(*args, **kwargs)
        is_exporting = self._stand_in and torch.compiler.is_exporting()
        if not is_exporting and not torch._C._get_tracing_state():
            return func(*args, **kwargs)
        try:
            check_has_translation(name)
        except CannotExportError as error:
            self._faults.likely.append(cannot_export(name, error))
        with self._faults.noting(name):
            check_floats_are_constant([*args, *kwargs.values()])
            if name in USER_OPS:
                if isinstance(func, torch._ops.OpOverloadPacket):
                    func = getattr(func, torch._C._jit_resolve_packet(name, *args, **kwargs))
                check_user_op(func._schema)
        if not is_exporting:
            return _trace(func, name, args, kwargs)
        return self._stand_in(func, args, kwargs) if name in USER_OPS else func(*args, **kwargs)

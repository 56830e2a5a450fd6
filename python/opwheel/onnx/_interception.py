"""Watches calls to torch.ops while an exporter traces a model."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._catalog import USER_OPS, aliases, in_order, op_names


def _traced_value(tensor: torch.Tensor) -> Any:
    return torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]


def _follow_sizes(node: Any, schema: Any, arguments: list[Any]) -> None:
    """While tracing, a size is a tensor. torch follows it into its own ops, but not into ours."""
    graph = torch._C._get_tracing_state().graph()
    for position, (declared, given) in enumerate(zip(schema.arguments, arguments)):
        kind = declared.type
        kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
        conversion = {"int": "aten::Int", "float": "aten::Float"}.get(str(kind))
        if conversion and isinstance(given, torch.Tensor):
            number = graph.create(conversion, [_traced_value(given)], 1)
            number.insertBefore(node)
            node.replaceInput(position, number.output().setType(node.inputsAt(position).type()))


def _trace(op: Any, name: str, given: Any, named: dict[str, Any]) -> Any:
    position, out = aliases()[name]["out"] if name in aliases() else -1, None
    if position >= 0:
        given, named = in_order(getattr(op, "default", op)._schema, given, named), {}
        out = given[position]
    if out is not None:
        # The tracer would drop the write if the result is unused.
        given[position] = out.clone()
    results = op(*given, **named)
    first, *others = results if isinstance(results, (list, tuple)) else [results]
    node = _traced_value(first).node() if isinstance(first, torch.Tensor) else None
    if node is not None and node.kind() == name:
        schema = torch._C.parse_schema(node.schema())
        _follow_sizes(node, schema, in_order(schema, given, named))
    if out is None:
        return results
    return (out.copy_(first), *others) if others else out.copy_(first)


class OpCalls(TorchFunctionMode):
    def __init__(self, stand_in: Any) -> None:
        """`stand_in` takes the place of users' ops under the dynamo exporter."""
        super().__init__()
        self._names, self._stand_in = set(op_names()), stand_in

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, None
        if isinstance(func, torch._ops.OpOverloadPacket):
            name = func._qualified_op_name
        elif isinstance(func, torch._ops.OpOverload):
            name = func._schema.name
        if name in USER_OPS and self._stand_in and torch.compiler.is_exporting():
            return self._stand_in(func, args, kwargs)
        if name in self._names and torch._C._get_tracing_state():
            return _trace(func, name, args, kwargs)
        return func(*args, **kwargs)

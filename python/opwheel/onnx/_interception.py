"""Watches calls to torch.ops while an exporter traces a model."""

from __future__ import annotations

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._catalog import USER_OPS, in_order, op_names


def _follow_sizes(node: Any, schema: Any, arguments: list[Any]) -> None:
    """While tracing, a size is a tensor. torch follows it into its own ops, but not into ours."""
    graph = torch._C._get_tracing_state().graph()
    for position, (declared, given) in enumerate(zip(schema.arguments, arguments)):
        kind = declared.type
        kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
        conversion = {"int": "aten::Int", "float": "aten::Float"}.get(str(kind))
        if conversion and isinstance(given, torch.Tensor):
            number = graph.create(conversion, [torch._C._get_value_trace(given)])
            number.insertBefore(node)
            node.replaceInput(position, number.output().setType(node.inputsAt(position).type()))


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
        results = func(*args, **kwargs)
        if name in self._names and torch._C._get_tracing_state():
            first = results[0] if isinstance(results, (list, tuple)) else results
            node = torch._C._get_value_trace(first).node()
            if node.kind() == name:
                schema = getattr(func, "default", func)._schema
                _follow_sizes(node, schema, in_order(schema, args, kwargs))
        return results

"""Records a call for the tracer, which takes no result that is optional or a list of ints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._torch.table import in_order

_C: Any = torch._C


def is_traceable(schema: Any) -> bool:
    return all(str(each.type) in ("Tensor", "List[Tensor]") for each in schema.returns)


def _add(graph: Any, name: str, inputs: Sequence[Any], types: Sequence[Any]) -> list[Any]:
    node = graph.insertNode(graph.create(name, inputs, len(types)))
    return [output.setType(kind) for output, kind in zip(node.outputs(), types)]


def _argument(graph: Any, given: Any, kind: Any) -> Any:
    kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
    if isinstance(given, (list, tuple)):
        items = [_argument(graph, each, kind.getElementType()) for each in given]
        return _add(graph, "prim::ListConstruct", items, [kind])[0]
    if not isinstance(given, torch.Tensor):
        return graph.insertConstant(float(given) if given and str(kind) == "float" else given)
    value = _C._get_value_trace(given)
    if isinstance(kind, torch.TensorType):
        return value
    return _add(graph, f"aten::{str(kind).title()}", [value], [kind])[0]


def _result(graph: Any, value: Any, result: Any) -> Any:
    """An int becomes a tensor, as a size does."""
    if result is None:
        return None
    if isinstance(result, list):
        types = [value.type().getElementType()] * len(result)
        items = _add(graph, "prim::ListUnpack", [value], types)
        return [_result(graph, *pair) for pair in zip(items, result)]
    if isinstance(value.type(), torch.IntType):
        (value,) = _add(graph, "prim::NumToTensor", [value], [torch.TensorType.get()])
    value.inferTypeFrom(result)
    _C._set_value_trace(result, value)
    return result


def _with_tensors(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_with_tensors, result))
    return None if result is None else torch.as_tensor(result)


def trace_by_hand(op: Any, given: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
    """For an op with several results."""
    state, schema = _C._get_tracing_state(), op._schema
    graph, arguments = state.graph(), in_order(schema, given, named)
    inputs = [
        _argument(graph, x, declared.type) for x, declared in zip(arguments, schema.arguments)
    ]
    _C._set_tracing_state(None)
    try:
        results = list(map(_with_tensors, op(*arguments)))
    finally:
        _C._set_tracing_state(state)
    outputs = _add(graph, schema.name, inputs, [each.type for each in schema.returns])
    return tuple(_result(graph, *pair) for pair in zip(outputs, results))

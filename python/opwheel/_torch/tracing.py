"""Keeps torch.jit.trace from freezing a size that goes to one of our ops.

While tracing, a size is a tensor. torch follows it into its own ops, but makes a constant of it
before any other op is reached. So the op's Python entry mends the node that its call has left.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .table import find_op, in_order
from .untraced import untraced


def _traced_value(tensor: torch.Tensor) -> Any:
    return torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]


def _constant(graph: Any, before: Any, number: Any) -> Any:
    """torch 1.11 cannot move the graph's point of insertion."""
    value = graph.insertConstant(number)
    value.node().moveBefore(before)
    return value


def _as_traced(graph: Any, before: Any, kind: Any, given: Any) -> Any:
    """None unless `given` holds a number that the tracer follows."""
    kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
    if isinstance(kind, torch.ListType) and isinstance(given, (list, tuple)):
        items = [_as_traced(graph, before, kind.getElementType(), each) for each in given]
        if not any(items):
            return None
        inputs = [item or _constant(graph, before, each) for item, each in zip(items, given)]
        node = graph.create("prim::ListConstruct", inputs, 1)
    elif str(kind) in ("int", "float") and isinstance(given, torch.Tensor):
        node = graph.create(f"aten::{str(kind).title()}", [_traced_value(given)], 1)
    else:
        return None
    return node.insertBefore(before).output().setType(kind)


def _node_of(results: Any) -> Any:
    """That which made them, or None if they hold no tensor."""
    if isinstance(results, (list, tuple)):
        return next(filter(None, map(_node_of, results)), None)
    node = _traced_value(results).node() if isinstance(results, torch.Tensor) else None
    return node.input().node() if node and node.kind() == "prim::ListUnpack" else node


def follow_sizes(name: str, results: Any, given: Sequence[Any], named: dict[str, Any]) -> None:
    """After the tracer has recorded a call of the op `name`."""
    node = _node_of(results)
    if node is None or node.kind() != name or node.schema() == "(no schema)":
        return
    graph, schema = torch._C._get_tracing_state().graph(), torch._C.parse_schema(node.schema())
    arguments = in_order(schema, given, named)
    for position, (declared, argument) in enumerate(zip(schema.arguments, arguments)):
        traced = _as_traced(graph, node, declared.type, argument)
        if traced is not None:
            node.replaceInput(position, traced)


def _trace_spspmm_sum(name: str, given: Sequence[Any], named: dict[str, Any]) -> Any:
    """The tracer takes no optional result, so it gets a twin of the op that has none."""
    arguments = in_order(torch._C._get_schema(name, ""), given, named)
    rowptr, col, value = torch.ops.opwheel._spspmm_sum(*arguments)
    return rowptr, col, None if arguments[2] is None and arguments[5] is None else value


def _following(name: str, call: Any) -> Any:
    is_tracing = torch._C._is_tracing
    needs_twin = name in ("opwheel::spspmm_sum", "torch_sparse::spspmm_sum")

    @untraced
    def entry(*given: Any, **named: Any) -> Any:
        if needs_twin and is_tracing():
            return _trace_spspmm_sum(name, given, named)
        results = call(*given, **named)
        if is_tracing():
            follow_sizes(name, results, given, named)
        return results

    # No plain function, which TorchScript would try to compile where a module keeps the op.
    return functools.update_wrapper(functools.partial(entry), call)


def let_traces_follow_sizes(name: str) -> None:
    """Call it before the op is used, since its hash is that of its entry."""
    schemas = torch._C._jit_get_schemas_for_operator(name)
    kinds = [str(argument.type) for schema in schemas for argument in schema.arguments]
    if not any("int" in kind or "float" in kind for kind in kinds):
        return
    op = find_op(name)
    if hasattr(op, "_op"):
        op.default._op = _following(name, op.default._op)
        op._op = entry = _following(name, op._op)
    else:  # before torch 1.12
        namespace, _, short = name.partition("::")
        setattr(getattr(torch.ops, namespace), short, entry := _following(name, op))
    # TorchScript knows an op by this object.
    torch.jit._builtins._register_builtin(entry, name)

"""Hands the translations to the older exporter, which works on TorchScript graphs."""

from __future__ import annotations

import importlib
from contextlib import ExitStack
from typing import Any

import torch

from ._catalog import Translation, aliases, as_results, naming, op_names, translate
from ._graph import CannotExportError, Graph, Value
from ._script_graph import ScriptGraph
from ._script_repairs import separate_optional_results

try:
    from torch.onnx._internal.torchscript_exporter.registration import registry
except ImportError:  # before torch 2.9
    from torch.onnx._internal.registration import registry  # type: ignore[no-redef]

# torchvision registers at some of these, and the exporter takes the highest that fits.
_OPSETS = range(9, 21)
_NUMBERS = {
    "int": (int, torch.int64),
    "SymInt": (int, torch.int64),
    "float": (float, torch.float64),
    "bool": (bool, torch.bool),
}


def _argument(graph: ScriptGraph, raw: Any, kind: Any) -> Any:
    """A constant becomes what Python would have passed."""
    node = raw.node()
    if node.mustBeNone():
        return None
    if isinstance(kind, torch.OptionalType):
        kind = kind.getElementType()
    if node.kind() == "prim::ListConstruct":
        return [_argument(graph, each, kind.getElementType()) for each in node.inputs()]
    if node.kind() == "onnx::Constant" and not isinstance(kind, torch.TensorType):
        constant = getattr(node, node.kindOf("value"))("value")
        constant = constant.tolist() if isinstance(constant, torch.Tensor) else constant
        return _NUMBERS[str(kind)][0](constant) if str(kind) in _NUMBERS else constant
    if isinstance(raw.type(), torch.OptionalType):
        return raw
    return _as_declared(graph, graph.wrap(raw), kind)


def _as_declared(graph: ScriptGraph, value: Value, kind: Any) -> Value:
    kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
    if str(kind) not in _NUMBERS:
        return value
    if value.known_rank != 0:
        value = graph.op("Reshape", value, graph.constant([], torch.int64))
    return value.to(_NUMBERS[str(kind)][1]).with_rank(0)


def _check_that_only_the_result_is_read(node: Any, position: int) -> None:
    """The exporter knows nothing of a custom op's writes, so `out` would keep its old values."""
    out = node.inputsAt(position)
    maker = out.node()
    is_fresh = maker.kind().startswith("aten::") and not any(
        result.alias_info and not result.alias_info.is_write
        for schema in torch._C._jit_get_schemas_for_operator(maker.kind())
        for result in schema.returns
    )
    is_fresh &= not maker.kind().endswith("_")
    if not is_fresh or maker.owningBlock() != node.owningBlock() or len(out.uses()) > 1:
        raise CannotExportError(
            "it writes to `out`, which the model may read elsewhere. "
            "Pass a clone and use the result, or call opwheel.ops"
        )


def _schema_of(node: Any) -> Any:
    """The node no longer knows, since the exporter has made tensors of its numbers."""
    schemas = torch._C._jit_get_schemas_for_operator(node.kind())
    fitting = [schema for schema in schemas if len(schema.arguments) == node.inputsSize()]
    if len(fitting) != 1:
        raise CannotExportError(f"{len(fitting)} of its overloads take {node.inputsSize()} arguments")
    return fitting[0]


def _translate(schema: Any, graph: ScriptGraph, arguments: list[Any]) -> list[Value]:
    """Branches on each argument that may or may not be None."""
    position = next((i for i, x in enumerate(arguments) if isinstance(x, torch.Value)), None)
    if position is None:
        return translate(schema, graph, arguments)

    def decided(value: Value | None) -> list[Value]:
        given = None if value is None else _as_declared(graph, value, kind)
        return _translate(schema, graph, [given if x is optional else x for x in arguments])

    optional, kind = arguments[position], schema.arguments[position].type
    return graph.with_and_without(optional, decided)


def _symbolic(context: Any, *inputs: Any) -> Any:
    node, graph = context.original_node, ScriptGraph(context)
    with naming(node.kind()):
        schema = _schema_of(node)
        arguments = [_argument(graph, raw, each.type) for raw, each in zip(inputs, schema.arguments)]
        alias = aliases().get(schema.name)
        if alias and alias["out"] >= 0 and arguments[alias["out"]] is not None:
            _check_that_only_the_result_is_read(node, alias["out"])
        results = [graph.unwrap(each) for each in _translate(schema, graph, arguments)]
    return results[0] if len(results) == 1 else tuple(results)


def _override(undo: ExitStack, name: str, opset: int, symbolic: Any) -> None:
    group = registry.get_function_group(name)
    if group is not None and group._functions.overridden(opset):
        undo.callback(registry.register, name, opset, group.get(opset), custom=True)
    else:
        undo.callback(registry.unregister, name, opset)
    registry.register(name, opset, symbolic, custom=True)


def register_symbolics(undo: ExitStack) -> None:
    for name in op_names():
        for opset in _OPSETS:
            _override(undo, name, opset, _symbolic)

    def branch(context: Any, *inputs: Any, **attributes: Any) -> Any:
        separate_optional_results(context.original_node)
        return torch_s_branch(context, *inputs, **attributes)

    # Newer torch registers its own functions only when this is imported.
    importlib.import_module("torch.onnx.symbolic_opset9")
    torch_s_branch = registry.get_function_group("prim::If").get(_OPSETS[0])
    _override(undo, "prim::If", _OPSETS[0], branch)


def as_symbolic_method(function: type, translation: Translation) -> Any:
    def symbolic(context: Any, *given: Any) -> Any:
        if isinstance(context, Graph):
            return translation(context, *given)
        graph = ScriptGraph(context)
        with naming(function.__qualname__):
            arguments = [graph.wrap(x) if isinstance(x, torch.Value) else x for x in given]
            results: list[Value] = as_results(translation(graph, *arguments))
        raws = [graph.unwrap(each) for each in results]
        return raws[0] if len(raws) == 1 else tuple(raws)

    return staticmethod(symbolic)

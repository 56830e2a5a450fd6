"""Hands the translations to the older exporter, which works on TorchScript graphs."""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch

from ._catalog import Translation, aliases, as_results, naming, one_or_tuple, op_names, translate
from ._functions import UnlessForwardDiffers, with_defaults
from ._graph import CannotExportError, Graph, Value
from ._lowerings.arrays import flat, static
from ._native import shuffled
from ._patching import patch
from ._script_graph import ScriptGraph
from ._script_repairs import repair, separate_results

try:
    from torch.onnx._internal.torchscript_exporter import utils
    from torch.onnx._internal.torchscript_exporter.registration import registry
except ImportError:  # before torch 2.9
    from torch.onnx import utils
    from torch.onnx._internal.registration import registry  # type: ignore

# What is registered for this one serves all others.
_BASE_OPSET = 9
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


def _schema_of(node: Any) -> Any:
    """The node no longer knows, since the exporter has made tensors of its numbers."""
    schemas = torch._C._jit_get_schemas_for_operator(node.kind())
    fitting = [schema for schema in schemas if len(schema.arguments) == node.inputsSize()]
    # Where an old call of ours differs in the type of a number alone, the present form will do.
    if node.kind() in aliases():
        fitting = [schema for schema in fitting if not schema.overload_name] or fitting
    if len(fitting) != 1:
        raise CannotExportError(
            f"{len(fitting)} of its overloads take {node.inputsSize()} arguments"
        )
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
        arguments = [
            _argument(graph, raw, each.type) for raw, each in zip(inputs, schema.arguments)
        ]
        results = list(map(graph.unwrap_result, _translate(schema, graph, arguments)))
    return one_or_tuple(results)


def _carried(context: Any, inputs: Sequence[Any]) -> Iterator[Any]:
    graph = ScriptGraph(context)
    for raw, original in zip(inputs, list(context.original_node.inputs())[2:]):
        value = graph.wrap(raw)
        # A Reshape that keeps a size of 0 came with opset 14.
        if isinstance(original.type(), torch.TensorType) and value.known_rank and graph.opset >= 14:
            raw = graph.unwrap(graph.without_sizes(value).with_rank(value.known_rank))
        yield raw


def _set_item(context: Any, items: Any, position: Any, item: Any) -> Any:
    """A list of numbers has become a tensor, which the exporter would treat as a sequence."""
    if str(context.original_node.inputsAt(0).type()) not in ("List[int]", "Tensor"):
        erased = context.op("SequenceErase", items, position)
        return context.op("SequenceInsert", erased, item, position)
    graph = ScriptGraph(context)
    at, new = (flat(graph.wrap(each)) for each in (position, item))
    return graph.unwrap(graph.op("ScatterElements", graph.wrap(items), at, new).with_rank(1))


def _pointers(context: Any, index: Any, size: Any, out_int32: Any) -> Any:
    """The exporter lacks it, and PyTorch Geometric calls it before each segment_matmul."""
    graph = ScriptGraph(context)
    with naming(context.original_node.kind()):
        is_narrow = static("out_int32", _argument(graph, out_int32, torch.BoolType.get()))
        arguments = [graph.wrap(index), _argument(graph, size, torch.IntType.get())]
        (pointers,) = translate(torch.ops.opwheel.ind2ptr.default._schema, graph, arguments)
    return graph.unwrap(pointers.to(torch.int32 if is_narrow else torch.int64))


def _permutation(context: Any, count: Any, *_: Any) -> Any:
    graph, traced = ScriptGraph(context), context.original_node.output().type().dtype()
    order = shuffled(graph, _argument(graph, count, torch.IntType.get()))
    return graph.unwrap(order.to(traced or torch.int64))


def _override(undo: ExitStack, name: str, symbolic: Any) -> None:
    """For every opset, though torchvision registers functions of its own for some."""
    groups = registry._registry
    if name in groups:
        undo.callback(groups.__setitem__, name, groups.pop(name))
    else:
        undo.callback(groups.pop, name)
    registry.register(name, _BASE_OPSET, symbolic, custom=True)


def register_symbolics(undo: ExitStack) -> None:
    # Newer torch registers its own functions only when this is imported.
    importlib.import_module("torch.onnx.symbolic_opset9")
    convert_branch = registry._registry["prim::If"][_BASE_OPSET]
    convert_loop = registry._registry["prim::Loop"][_BASE_OPSET]
    convert_graph = utils._optimize_graph

    def branch(context: Any, *inputs: Any, **attributes: Any) -> Any:
        separate_results(context.original_node)
        return convert_branch(context, *inputs, **attributes)

    def loop(context: Any, *inputs: Any, **attributes: Any) -> Any:
        return convert_loop(context, *inputs[:2], *_carried(context, inputs[2:]), **attributes)

    def graph(original: Any, *args: Any, **kwargs: Any) -> Any:
        repair(original)
        return convert_graph(original, *args, **kwargs)

    for name in op_names():
        _override(undo, name, _symbolic)
    _override(undo, "prim::If", branch)
    _override(undo, "prim::Loop", loop)
    _override(undo, "aten::_set_item", _set_item)
    _override(undo, "aten::_convert_indices_from_coo_to_csr", _pointers)
    _override(undo, "aten::randperm", _permutation)
    patch(undo, utils, "_optimize_graph", graph)


def as_symbolic_method(function: type, translation: Translation) -> Any:
    def symbolic(context: Any, *given: Any) -> Any:
        given = with_defaults(function, given, {})
        if isinstance(context, Graph):
            return translation(context, *given)
        graph = ScriptGraph(context)
        with naming(function.__qualname__):
            arguments = [graph.wrap(x) if isinstance(x, torch.Value) else x for x in given]
            results: list[Value] = as_results(translation(graph, *arguments))
        return one_or_tuple([graph.unwrap(each) for each in results])

    return UnlessForwardDiffers(function, symbolic)

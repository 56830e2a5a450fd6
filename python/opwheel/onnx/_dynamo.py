"""Hands the translations to the dynamo exporter, which works on torch.export's graphs."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Sequence
from typing import Any, Callable

import onnxscript
import torch
from onnxscript import evaluator, ir
from torch.utils._pytree import tree_map_only

from .._torch.table import find_op, in_order
from ._catalog import USER_OPS, naming, one_or_tuple, op_names, translate
from ._graph import DTYPES, Value
from ._ir_graph import IrGraph
from ._native import shuffled

# The exporter's optimizer renames no value, so names must differ across one model at least.
_numbers = itertools.count()


def current_graph() -> IrGraph:
    recorder: Any = evaluator.default()
    return IrGraph(recorder.opset.version, recorder.nodes, _numbers)


def handed_back(results: Sequence[Value]) -> list[Any]:
    """The exporter renames each, so none may be an argument, and wants its own class of values."""
    return [onnxscript.opset18.Identity(each.raw) for each in results]


def _handed_back_as(result: Any) -> Any:
    """Among several results, the exporter takes a list only as a sequence, and never None."""
    if isinstance(result, Value):
        return handed_back([result])[0]
    if result:
        return onnxscript.opset18.SequenceConstruct(*handed_back(result))
    return onnxscript.opset18.SequenceEmpty()


def _entry(overload: Any, opset: int | None) -> Callable[..., Any]:
    def translation(*given: Any, **named: Any) -> Any:
        graph, schema = current_graph(), overload._schema
        arguments = tree_map_only(ir.Value, graph.wrap, in_order(schema, given, named))
        with naming(schema.name):
            results = translate(schema, graph, arguments, opset)
        if len(results) == 1 and isinstance(results[0], list):
            return handed_back(results[0])
        return one_or_tuple(list(map(_handed_back_as, results)))

    # torch 2.10 prefers its own translation unless each parameter of ours fits the op's schema.
    translation.__signature__ = inspect.Signature()  # type: ignore[attr-defined]
    return translation


def _permutation(n: Any, dtype: Any = None, **_: Any) -> Any:
    graph = current_graph()
    order = shuffled(graph, tree_map_only(ir.Value, graph.wrap, n))
    return handed_back([order.to(DTYPES.get(dtype, torch.int64))])[0]


_permutation.__signature__ = inspect.Signature()  # type: ignore[attr-defined]


def translation_table(opset: int | None) -> dict[Any, Callable[..., Any]]:
    """Other upstream names dissolve into our ops, but the exporter keeps torchvision's."""
    table: dict[Any, Callable[..., Any]] = {torch.ops.aten.randperm.default: _permutation}
    for name in op_names():
        op = find_op(name)
        if op is not None and (name in USER_OPS or name.startswith(("opwheel::", "torchvision::"))):
            overloads = [getattr(op, each) for each in op.overloads()]
            table.update({overload: _entry(overload, opset) for overload in overloads})
    return table

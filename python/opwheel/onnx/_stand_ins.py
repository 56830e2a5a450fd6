"""Carries users' ops and autograd Functions through torch.export.

torch.export would dissolve a Function into the ops of its forward, and cannot run a C++ op that has
no fake kernel. So each call becomes one op of ours, whose `ticket` names the call's translation.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Callable

import onnx
import torch
from onnxscript import ir
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from .._torch.table import fragment, in_order
from ._catalog import as_results, naming, one_or_tuple, translate
from ._dynamo import current_graph, handed_back
from ._functions import own_forward, takes_context, with_defaults
from ._graph import DTYPES, CannotExportError, Graph, Value
from ._interception import Faults, check_floats_are_constant
from ._ir_graph import IrGraph
from ._patching import patch

_TENSOR, _SIZE = object(), object()


@dataclass
class _Call:
    name: str
    run: Callable[..., Any]
    translate: Callable[[Graph, list[Any]], Any]
    opset: int
    leaves: list[Any]
    structure: Any
    is_tuple: bool = False

    def arguments(self, tensors: Sequence[Any], sizes: Sequence[Any]) -> list[Any]:
        given = {id(_TENSOR): iter(tensors), id(_SIZE): iter(sizes)}
        filled = [next(given[id(leaf)]) if id(leaf) in given else leaf for leaf in self.leaves]
        return tree_unflatten(filled, self.structure)


_calls: dict[int, _Call] = {}
_tickets = itertools.count()


def _run(tensors: list[Any], sizes: list[Any], ticket: int) -> list[Any]:
    call = _calls[ticket]
    results = call.run(*call.arguments(tensors, sizes))
    return [each.clone() for each in (results if isinstance(results, (list, tuple)) else [results])]


def _inferred_types(call: _Call, tensors: list[Any], sizes: list[Any]) -> list[tuple[Any, Any]]:
    """Each result's dtype and sizes by ONNX's rules, with None for what they leave open."""
    nodes: list[Any] = []
    graph, symbols = IrGraph(call.opset, nodes, itertools.count()), {}

    def dim(size: Any) -> int | str:
        symbols[str(size)] = size
        return int(size) if is_concrete_int(size) else str(size)

    raws = [graph.new_raw(each.dtype, list(map(dim, each.shape))) for each in tensors]
    raws += [graph.new_raw(torch.int64, []) for _ in sizes]
    values = list(map(graph.wrap, raws))
    returned = call.translate(graph, call.arguments(values[: len(tensors)], values[len(tensors) :]))
    call.is_tuple = isinstance(returned, (list, tuple))
    outputs = [graph.op("Identity", each).raw for each in as_results(returned)]
    imports = {**{node.domain: 1 for node in nodes}, "": call.opset}
    body = ir.Graph(raws, outputs, nodes=nodes, opset_imports=imports, name="call")
    model = ir.serde.serialize_model(ir.Model(body, ir_version=10))
    types = []
    for output in onnx.shape_inference.infer_shapes(model, data_prop=True).graph.output:
        kind = output.type.tensor_type
        shape = [
            each.dim_value if each.HasField("dim_value") else symbols.get(each.dim_param)
            for each in kind.shape.dim
        ]
        types.append((DTYPES.get(kind.elem_type), shape if kind.HasField("shape") else None))
    return types


def _try_on_fakes(call: _Call, tensors: list[Any], sizes: list[Any]) -> Any:
    """What the user's own code gives, or None if it needs values."""
    shapes = torch.library.get_ctx()._shape_env
    try:
        with shapes.suppress_guards(), shapes.ignore_fresh_unbacked_symbols():
            return call.run(*call.arguments([each.clone() for each in tensors], sizes))
    except CannotExportError:
        raise
    except Exception:
        return None


def _fake(tensors: list[Any], sizes: list[Any], ticket: int) -> list[Any]:
    call = _calls[ticket]
    with naming(call.name):
        with unset_fake_temporarily():  # the translation's constants need values
            types = _inferred_types(call, tensors, sizes)
        own = _try_on_fakes(call, tensors, sizes)
        if own is not None:
            call.is_tuple = isinstance(own, (list, tuple))
            results = own if call.is_tuple else [own]
            if not all(isinstance(each, torch.Tensor) for each in results):
                raise CannotExportError("each of its results must be a tensor")
            if len(results) != len(types):
                raise CannotExportError(
                    f"it has {len(results)} results, but its translation gave {len(types)}"
                )
        is_ranked = all(dtype and shape is not None for dtype, shape in types)
        is_sized = is_ranked and all(size is not None for _, shape in types for size in shape)
        if own is not None and not is_sized:
            return _run(tensors, sizes, ticket)
        if not is_ranked:
            raise CannotExportError(
                "ONNX cannot infer the dtype and rank of its results, and it does not run on fake "
                "tensors. Give it a fake kernel, or pass dynamo=False"
            )
    unknown = torch.library.get_ctx().new_dynamic_size
    device = tensors[0].device if tensors else "cpu"
    return [
        torch.empty([unknown() if x is None else x for x in shape], dtype=dtype, device=device)
        for dtype, shape in types
    ]


@functools.cache
def stand_in_op() -> Any:
    library = fragment("opwheel_onnx")
    library.define("call(Tensor[] tensors, SymInt[] sizes, int ticket) -> Tensor[]")
    library.impl("call", _run, "CompositeExplicitAutograd")
    torch.library.register_fake("opwheel_onnx::call", _fake, lib=library)
    return torch.ops.opwheel_onnx.call.default


def translate_stand_in(tensors: Any, sizes: Any, ticket: int) -> list[Any]:
    call, graph = _calls[ticket], current_graph()
    arguments = tree_map_only(ir.Value, graph.wrap, call.arguments(tensors, sizes))
    with naming(call.name):
        return handed_back(as_results(call.translate(graph, arguments)))


def _all_functions(base: Any = torch.autograd.Function) -> Iterator[Any]:
    for function in base.__subclasses__():
        yield function
        yield from _all_functions(function)


class _Context:
    """Takes whatever a forward would save for its backward."""

    def mark_dirty(self, *_: object) -> None:
        raise CannotExportError("it writes to an argument")

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


class StandIns:
    def __init__(self, opset: int, undo: ExitStack, faults: Faults) -> None:
        self._opset, self._undo, self._faults = opset, undo, faults

    def _call(
        self, name: str, run: Any, translation: Any, arguments: Sequence[Any]
    ) -> tuple[list[Any], bool]:
        leaves, structure = tree_flatten(list(arguments))
        tensors = [leaf.detach() for leaf in leaves if isinstance(leaf, torch.Tensor)]
        sizes = [leaf for leaf in leaves if isinstance(leaf, torch.SymInt)]
        marked = tree_map_only(torch.Tensor, lambda _: _TENSOR, leaves)
        marked = tree_map_only(torch.SymInt, lambda _: _SIZE, marked)
        ticket = next(_tickets)
        _calls[ticket] = _Call(name, run, translation, self._opset, marked, structure)
        self._undo.callback(_calls.pop, ticket)
        with self._faults.noting(name):
            check_floats_are_constant(leaves)
            return stand_in_op()(tensors, sizes, ticket), _calls[ticket].is_tuple

    def call_op(self, op: Any, given: Sequence[Any], named: dict[str, Any]) -> Any:
        schema = op._schema

        def run(*arguments: Any) -> Any:
            return op(**{each.name: value for each, value in zip(schema.arguments, arguments)})

        def translation(graph: Graph, arguments: list[Any]) -> list[Value]:
            return translate(schema, graph, arguments)

        results, _ = self._call(schema.name, run, translation, in_order(schema, given, named))
        return one_or_tuple(results)

    def _replace_forward(self, function: Any) -> None:
        """Not `apply`, which a module often keeps under a name of its own."""
        symbolic = getattr(function, "symbolic", None)
        if symbolic is None:
            return
        original, has_context = own_forward(function), takes_context(function)
        run = functools.partial(original, _Context()) if has_context else original

        def translation(graph: Graph, arguments: list[Any]) -> Any:
            return symbolic(graph, *arguments)

        @functools.wraps(original)
        def forward(*given: Any, **named: Any) -> Any:
            if not torch.compiler.is_exporting():
                return original(*given, **named)
            arguments = with_defaults(function, given[has_context:], named)
            results, is_tuple = self._call(function.__qualname__, run, translation, arguments)
            return tuple(results) if is_tuple else results[0]

        forward._opwheel_original = original  # type: ignore[attr-defined]
        patch(self._undo, function, "forward", staticmethod(forward))

    def replace_forwards(self) -> None:
        for function in dict.fromkeys(_all_functions()):
            self._replace_forward(function)
        # For those that the model defines or imports as it runs.
        on_new: Any = classmethod(lambda function, **_: self._replace_forward(function))
        patch(self._undo, torch.autograd.Function, "__init_subclass__", on_new)

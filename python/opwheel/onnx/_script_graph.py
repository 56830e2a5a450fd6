"""A Graph of TorchScript's IR, which the older exporter builds."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Callable

import torch

from ._graph import DTYPES, CannotExportError, Graph, Value, schema_of, type_variables


def _suffix(value: Any) -> str:
    first = value[0] if isinstance(value, list) and value else value
    kinds = ((torch.Tensor, "t"), (str, "s"), (float, "f"))
    return next((suffix for kind, suffix in kinds if isinstance(first, kind)), "i")


def _complete_type(raw: Any, dtype: torch.dtype | None, rank: int | None = None) -> None:
    kind = raw.type()
    if not isinstance(kind, torch.TensorType):
        return
    if dtype is not None and kind.dtype() is None:
        kind = kind.with_dtype(dtype)
    if rank is not None and kind.dim() is None:
        kind = kind.with_sizes([None] * rank)
    raw.setType(kind)


def _dtype_of(raw: Any, opset: int) -> torch.dtype | None:
    """The exporter often loses a dtype along with a shape, but it follows from the sources."""
    pending, seen = [raw], set()
    while pending:
        raw = pending.pop()
        kind, node = raw.type(), raw.node()
        if isinstance(kind, (torch.OptionalType, torch.ListType)):
            kind = kind.getElementType()
        if isinstance(kind, torch.TensorType) and kind.dtype() is not None:
            return kind.dtype()
        if node.kind() == "onnx::Cast":
            return DTYPES.get(node.i("to"))
        if raw.unique() in seen:
            continue
        seen.add(raw.unique())
        if node.kind() == "onnx::If":
            pending += [list(block.outputs())[raw.offset()] for block in node.blocks()]
        elif node.kind().startswith("onnx::") and node.kind() != "onnx::Loop":
            schema, inputs = schema_of(node.kind()[6:], opset), list(node.inputs())
            wanted = type_variables(schema.outputs, raw.offset() + 1)[-1]
            variables = type_variables(schema.inputs, len(inputs))
            pending += [each for each, variable in zip(inputs, variables) if variable == wanted]
    return None


class ScriptGraph(Graph):
    def __init__(self, context: Any) -> None:
        """`context` is the `g` that torch hands to a symbolic function."""
        super().__init__(context.opset)
        self._context = context

    def wrap(self, raw: Any) -> Value:
        kind = raw.type()
        rank = kind.dim() if isinstance(kind, torch.TensorType) else None
        return Value(self, raw, _dtype_of(raw, self.opset), rank)

    def unwrap(self, value: Value) -> Any:
        """Without a rank, the exporter would go by the sizes that it traced."""
        _complete_type(value.raw, value.known_dtype, value.known_rank)
        return value.raw

    def unwrap_result(self, result: Any) -> Any:
        """A Value, a list of them, or None."""
        if isinstance(result, list):
            return self._context.op("prim::ListConstruct", *map(self.unwrap, result))
        return self._absent() if result is None else self.unwrap(result)

    def _add_node(
        self,
        domain: str,
        name: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        dtypes: Sequence[torch.dtype | None],
    ) -> list[Any]:
        raws = [self._absent() if each is None else each.raw for each in inputs]
        typed = {f"{key}_{_suffix(value)}": value for key, value in attributes.items()}
        made = self._context.op(f"{domain or 'onnx'}::{name}", *raws, outputs=len(dtypes), **typed)
        outputs = [made] if len(dtypes) == 1 else list(made)
        for raw, dtype in zip(outputs, dtypes):
            _complete_type(raw, dtype)
        return outputs

    def with_and_without(
        self, optional: Any, then: Callable[[Value | None], list[Value]]
    ) -> list[Value]:
        """For a tensor of which only the running model knows whether it is None."""
        outer = self._context
        node = outer.op("If", outer.op("OptionalHasElement", optional)).node()
        for is_there in True, False:
            block = node.addBlock()
            self._context = dataclasses.replace(outer, block=block)
            inner = (
                self.wrap(self._context.op("OptionalGetElement", optional)) if is_there else None
            )
            results = then(inner)
            if not all(isinstance(each, Value) for each in results):
                raise CannotExportError("only the running model knows if an argument is None")
            results = [self.op("Identity", each).with_rank(each.known_rank) for each in results]
            for each in results:
                block.registerOutput(self.unwrap(each))
        self._context = outer
        return self._outputs_like(node, results)

    def _outputs_like(self, node: Any, results: Sequence[Value]) -> list[Value]:
        outputs = [node.output(), *(node.addOutput() for _ in results[1:])]
        for raw, like in zip(outputs, results):
            _complete_type(raw, like.known_dtype)
        return [Value(self, raw, x.known_dtype, x.known_rank) for raw, x in zip(outputs, results)]

    def _declare_sizes(self, raw: Any, sizes: Sequence[int | None]) -> None:
        raw.setType(raw.type().with_sizes(list(sizes)))

    def _name_node(self, output: Value, text: str) -> None:
        """This exporter names every node itself, at the end."""

    def _absent(self) -> Any:
        return self._context.op("prim::Constant").setType(torch.OptionalType.ofTensor())

    def without_sizes(self, carried: Value) -> Value:
        """The exporter takes the sizes of a loop's first trip for those of all, if it sees them."""
        return self.op("Reshape", carried, self.op("Abs", carried.sizes()), allowzero=1)

    def _add_loop(
        self, inputs: Sequence[Value], body: Callable[[list[Value]], list[Value]]
    ) -> list[Value]:
        hidden = list(map(self.without_sizes, inputs[2:]))
        outer = self._context
        node = outer.op("Loop", *[each.raw for each in (*inputs[:2], *hidden)]).node()
        block = node.addBlock()
        own = [block.addInputToBlock() for _ in inputs]
        for i, (raw, like) in enumerate(zip(own, inputs)):
            _complete_type(raw, like.dtype, 0 if i < 2 else None)
        self._context = dataclasses.replace(outer, block=block)
        results = body([self.wrap(raw) for raw in own])
        self._context = outer
        for each in results:
            block.registerOutput(each.raw)
        return self._outputs_like(node, results[1:])

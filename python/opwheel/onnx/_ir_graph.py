"""A Graph of onnxscript's IR, which the dynamo exporter builds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Callable

import torch
from onnxscript import ir

from ._graph import DTYPES, ELEMENT_TYPES, Graph, Value


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = ir.tensor(value.detach().cpu().contiguous())
    return ir.convenience.convert_attribute(name, int(value) if isinstance(value, bool) else value)


class IrGraph(Graph):
    def __init__(self, opset: int, nodes: list[Any], numbers: Iterator[int]) -> None:
        """`numbers` names the values, which must differ across all subgraphs of a model."""
        super().__init__(opset)
        self._nodes, self._numbers = nodes, numbers

    def wrap(self, raw: Any) -> Value:
        rank = None if raw.shape is None else len(raw.shape)
        return Value(self, raw, DTYPES.get(raw.dtype), rank)

    def new_raw(self, dtype: torch.dtype | None, shape: Sequence[int | str] | None = None) -> Any:
        return ir.Value(
            name=f"opwheel_{next(self._numbers)}",
            type=ir.TensorType(ir.DataType(ELEMENT_TYPES[dtype])) if dtype else None,
            shape=None if shape is None else ir.Shape(shape),
        )

    def _add_node(
        self,
        domain: str,
        name: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        dtypes: Sequence[torch.dtype | None],
    ) -> list[Any]:
        outputs = [self.new_raw(dtype) for dtype in dtypes]
        node = ir.Node(
            domain,
            name,
            [None if each is None else each.raw for each in inputs],
            [_attribute(*pair) for pair in attributes.items()],
            outputs=outputs,
            name=f"node_{outputs[0].name}",
        )
        self._nodes.append(node)
        return outputs

    def _declare_sizes(self, raw: Any, sizes: Sequence[int | None]) -> None:
        raw.shape = ir.Shape(sizes)

    def _name_node(self, output: Value, text: str) -> None:
        output.raw.producer().name = f"{text} ({output.raw.name})"

    def _add_loop(
        self, inputs: Sequence[Value], body: Callable[[list[Value]], list[Value]]
    ) -> list[Value]:
        own = [self.new_raw(each.dtype, [] if i < 2 else None) for i, each in enumerate(inputs)]
        outer, self._nodes = self._nodes, []
        results = body([self.wrap(raw) for raw in own])
        outputs = [each.raw for each in results]
        subgraph = ir.Graph(own, outputs, nodes=self._nodes, name=f"{own[0].name}_body")
        self._nodes = outer
        dtypes = [each.dtype for each in results[1:]]
        return list(map(self.wrap, self._add_node("", "Loop", inputs, {"body": subgraph}, dtypes)))

"""Writes an op as one node of our own domain, which csrc/binding/onnxruntime runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from .._base.op_table import Op
from ._graph import ELEMENT_TYPES, CannotExportError, Graph, Size, Value
from ._lowerings.arrays import full, static, take, vector
from ._result_types import ResultType, result_types

# csrc/binding/onnxruntime/node.h has the same two.
DOMAIN, VERSION = "org.opwheel", 1

# The runtime has faster matrix products than our library, which has no BLAS.
DENSE_PRODUCTS = "opwheel::segment_matmul", "opwheel::grouped_matmul"

_NUMBERS = {"int": torch.int64, "float": torch.float64, "bool": torch.bool}


def new_seed(g: Graph) -> Value:
    """Each run of the model draws anew. A float64 holds no more bits."""
    fraction = g.op("RandomUniform", shape=[1], dtype=ELEMENT_TYPES[torch.float64])
    return take((fraction * float(2**53)).to(torch.int64), 0).with_rank(0)


def shuffled(g: Graph, count: Size) -> Value:
    """torch.randperm, which graclus_cluster calls and neither exporter has."""
    keys = g.op("RandomUniformLike", full(g, 0, torch.float64, count))
    _, order = g.op("TopK", keys, vector(g, count), axis=0, outputs=2)
    return order.with_rank(1)


def _inputs_for(g: Graph, name: str, kind: str, given: Any) -> list[Value]:
    """A number is an input too: the model may compute it, and an attribute has no float64."""
    if kind == "Tensor[]":
        return list(static(f"the length of {name}", given))
    if isinstance(given, Value):
        return [given]
    if kind == "int[]":
        return [vector(g, *given)]
    return [g.constant(given, _NUMBERS.get(kind))]


def output_types(op: Op, results: Sequence[Any]) -> Iterator[ResultType]:
    for declared, result in zip(op["results"], results):
        if declared["type"] == "int[]":
            yield ResultType(torch.int64, (len(result),))
        elif result is not None:
            yield from result if isinstance(result, list) else [result]


def _as_results(op: Op, types: Sequence[Any], outputs: Iterator[Value]) -> Iterator[Any]:
    for declared, result in zip(op["results"], types):
        if declared["type"] == "int[]":
            numbers = next(outputs)
            yield [take(numbers, i).with_rank(0) for i in range(len(result))]
        elif isinstance(result, list):
            yield [next(outputs) for _ in result]
        else:
            yield None if result is None else next(outputs)


def native_node(g: Graph, op: Op, arguments: Sequence[Any]) -> list[Any]:
    """For each result a Value, a list of them, or None."""
    inputs: list[tuple[str, Value]] = []
    words: dict[str, str] = {}
    for declared, given in zip(op["arguments"], arguments):
        name, kind = declared["name"], declared["type"]
        if kind == "str":
            words[f"string_{name}"] = static(name, given)
        elif given is not None:
            inputs += [(name, each) for each in _inputs_for(g, name, kind, given)]
    types = result_types(op, arguments)
    flat = list(output_types(op, types))
    for each in flat:
        if each.dtype not in ELEMENT_TYPES:
            raise CannotExportError(f"onnxruntime has no tensors of {each.dtype}")
    # Not `version` or a bare `op`, which the exporter's optimizer has for names of its own.
    attributes = dict(
        domain_version=VERSION,
        arguments=",".join(name for name, _ in inputs),
        shapes=",".join(each.rule for each in flat),
        **words,
    )
    name, values = op["name"].partition("::")[2], [value for _, value in inputs]
    declared_types = [(each.dtype, each.constant_sizes) for each in flat]
    outputs = g._typed_node(DOMAIN, name, values, attributes, declared_types) if flat else []
    return list(_as_results(op, types, iter(outputs)))

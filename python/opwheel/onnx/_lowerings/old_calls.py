"""The op that only old model files call."""

from __future__ import annotations

from .._graph import Graph, Size, Value
from .arrays import full, lowers, scalar


@lowers("_new_empty")
def new_empty(g: Graph, input: Value, shape: Value | list[Size]) -> Value:
    if isinstance(shape, Value):
        return g.op("Expand", scalar(g, 0, input.dtype), shape)
    return full(g, 0, input.dtype, *shape)

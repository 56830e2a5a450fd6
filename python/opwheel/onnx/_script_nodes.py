"""Walks and edits a TorchScript graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def nodes_of(block: Any) -> Iterator[Any]:
    """A node comes after those in its blocks."""
    for node in list(block.nodes()):
        for inner in node.blocks():
            yield from nodes_of(inner)
        yield node


def insert(graph: Any, before: Any, kind: str, inputs: list[Any], results: int = 1) -> Any:
    node = graph.create(kind, inputs, results)
    node.insertBefore(before)
    node.copyMetadata(before)
    return node.outputsAt(0)


def constant(graph: Any, before: Any, value: Any) -> Any:
    with graph.insert_point_guard(before):
        return graph.insertConstant(value)

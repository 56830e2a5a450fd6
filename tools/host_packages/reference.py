"""Writes docs/typed-ops.md."""

from __future__ import annotations

from tools import ROOT

from .typed_ops import Parameter, TypedOp, camel_case

PAGE = ROOT / "docs/typed-ops.md"
_START = """\
<!-- `make schemas` writes this page. -->
# Ops in Java and .NET

These are the methods of `Ops` in [Java](java.md). In [.NET](dotnet.md) their names start with a
capital. [The list of ops](ops.md) has their dtypes, gradients and corner cases.

- An argument without a type is a tensor, and `?` means that it may be null.
- Random ops follow torch's generator.
- `arg` is the position of the element that won.
- What `opwheel.ops` composes from these and from torch's own ops, such as `scatter_softmax` and
  `box_convert`, is in Python only. `knn_graph` is `knn` of `x` in itself with `ignoreSameIndex`,
  and its two rows swapped; `radius_graph` likewise.

| Method | Gives | Does |
|---|---|---|
"""
_TYPES = {
    "Tensor": "",
    "int": "long ",
    "float": "double ",
    "bool": "bool ",
    "str": "string ",
    "int[]": "long[] ",
    "Tensor[]": "tensor[] ",
}


def _spelled(parameter: Parameter) -> str:
    name = _TYPES[parameter.type] + camel_case(parameter.name) + "?" * parameter.optional
    return f"{name}={parameter.default}" if parameter.default else name


def _row(op: TypedOp) -> str:
    parameters, results = (", ".join(map(_spelled, each)) for each in (op.parameters, op.results))
    return f"| `{camel_case(op.name)}({parameters})` | `{results}` | {op.summary} |\n"


def reference_page(ops: list[TypedOp]) -> str:
    return _START + "".join(map(_row, ops))

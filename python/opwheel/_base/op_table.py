"""The op table, as csrc/capi/describe.cpp writes it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypedDict

# The one record of the released schemas. `make schemas` writes it.
SNAPSHOT = Path(__file__).parents[1] / "signatures.json"

# Only a pinned library has classes: see csrc/binding/pinned/torchtext.cpp.
CLASS_NAMESPACE = "torchtext"
CLASSES = "Vocab", "BERTEncoder", "GPT2BPEEncoder", "CLIPEncoder"


class Formula(TypedDict):
    """See Note [Formulas] in csrc/binding/formula.h."""

    kind: str
    value: int
    operands: list[Formula]
    namespace: str
    name: str
    overload: str


class Derivative(TypedDict):
    arguments: list[int]
    formula: Formula


class _Typed(TypedDict):
    name: str  # empty for a result that has none
    type: str  # as in a schema, with int for SymInt
    optional: bool


class Argument(_Typed, total=False):
    default: Any


class Signature(TypedDict):
    name: str
    schema: str
    arguments: list[Argument]
    results: list[Argument]
    summary: str  # of a public op; else empty
    seed: int  # the position of what a random op draws from torch's generator, or -1


class Op(Signature):
    gradients: list[Derivative]
    tangents: list[Derivative]
    without_derivative: list[int]  # results
    autocast_like: int


class Alias(Signature):
    op: str
    forwarded: list[Formula]
    out: int
    receivers: list[int]  # the required arguments that receive the results
    result: int  # the one result of the op that it gives, or -1 for all
    is_random: bool


class Table(TypedDict):
    ops: list[Op]
    aliases: list[Alias]


def namespace_of(name: str) -> str:
    return name.partition("::")[0]


def takes_tensors(signature: Signature) -> bool:
    return any(each["type"].startswith("Tensor") for each in signature["arguments"])


def recorded_signatures() -> list[Signature]:
    """Of each op and upstream name. It needs no torch, without which the library cannot load."""
    return json.loads(SNAPSHOT.read_text())

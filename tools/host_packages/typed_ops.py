"""The public ops, as the typed methods of every host see them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from .summaries import REDUCTIONS, SUMMARIES

ROOT = Path(__file__).resolve().parents[2]
_PUBLIC_SCHEMA = re.compile(r"opwheel::([a-z]\w*)\((.+)\) -> \(?(.+?)\)?")
_ARGUMENT = re.compile(r"(\w+)(\?)? (\w+)(?:=(.+))?")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # "Tensor", "int", "float" or "bool"
    optional: bool
    default: str | None  # as the schema spells it

    @property
    def literal(self) -> str | None:
        """The default in Java and C#."""
        return self.default and self.default.lower().replace("none", "null")


# A method has no seed: it draws one from torch's generator. Where the op can do without, it has
# this in its place.
RANDOM_START = Parameter("random_start", "bool", False, "False")


@dataclass(frozen=True)
class TypedOp:
    name: str
    summary: str
    parameters: list[Parameter]
    results: list[Parameter]
    draws_seed: bool  # always, as its last argument


def camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)


def pascal_case(name: str) -> str:
    return camel_case(f"_{name}")


def _parameter(text: str) -> Parameter:
    found = _ARGUMENT.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r} is no argument of a schema")
    parameter = Parameter(found[3], found[1].replace("SymInt", "int"), bool(found[2]), found[4])
    return RANDOM_START if parameter.name == "seed" and parameter.optional else parameter


def _described(name: str) -> tuple[list[str], str]:
    for key, (results, summary) in SUMMARIES.items():
        for reduce, noun in REDUCTIONS.items():
            if key.format(reduce=reduce) == name:
                return results.split(", "), summary.format(reduce=noun)
    raise LookupError(f"opwheel::{name} needs an entry in tools/host_packages/summaries.py")


def _typed(name: str, arguments: str, results: str) -> TypedOp:
    result_names, summary = _described(name)
    parameters = [_parameter(text) for text in arguments.split(", ")]
    draws_seed = parameters[-1].name == "seed"
    named = [_parameter(f"{kind} {result_names[i]}") for i, kind in enumerate(results.split(", "))]
    return TypedOp(name, summary, parameters[:-1] if draws_seed else parameters, named, draws_seed)


def typed_ops() -> list[TypedOp]:
    """All that take tensors, and are not internal."""
    schemas = (ROOT / "python/opwheel/schemas.txt").read_text().splitlines()
    return [_typed(*found.groups()) for found in map(_PUBLIC_SCHEMA.fullmatch, schemas) if found]


def forwarded(op: TypedOp, expressions: list[str], new_seed: str) -> str:
    """The op's name and arguments in Java or C#, from expressions for its first parameters."""
    arguments = [
        f"{expression} ? {new_seed} : null" if parameter == RANDOM_START else expression
        for parameter, expression in zip(op.parameters, expressions)
    ]
    return ", ".join([f'"opwheel::{op.name}"', *arguments, *[new_seed] * op.draws_seed])

"""The public ops, as the typed methods of every host see them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from opwheel._base.op_table import Argument, Signature, recorded_signatures, takes_tensors


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as in a schema
    optional: bool
    default: str | None  # as JSON, which Java and C# read too, but for a list


# A method has no seed: it draws one from torch's generator. Where the op can do without, it has
# this in its place.
RANDOM_START = Parameter("random_start", "bool", False, "false")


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


def _parameter(argument: Argument) -> Parameter:
    default = json.dumps(argument["default"]) if "default" in argument else None
    return Parameter(argument["name"], argument["type"], argument["optional"], default)


def _typed(op: Signature) -> TypedOp:
    if not op["summary"]:
        raise SystemExit(f"{op['name']} needs .gives(...) after its line of the table")
    parameters = list(map(_parameter, op["arguments"]))
    if op["seed"] not in (-1, len(parameters) - 1):
        raise SystemExit(f"{op['name']} must take what it draws as its last argument")
    seed = parameters.pop() if op["seed"] >= 0 else None
    if seed and seed.optional:
        parameters.append(RANDOM_START)
    name, results = op["name"].removeprefix("opwheel::"), list(map(_parameter, op["results"]))
    return TypedOp(name, op["summary"], parameters, results, bool(seed and not seed.optional))


def typed_ops(signatures: list[Signature] | None = None) -> list[TypedOp]:
    """All that take tensors, and are not internal. By default, of the recorded signatures."""
    signatures = signatures or recorded_signatures()
    public = (each for each in signatures if re.match("opwheel::[a-z]", each["name"]))
    return [_typed(each) for each in public if takes_tensors(each)]


def forwarded(op: TypedOp, expressions: list[str], new_seed: str, default: str) -> str:
    """The op's arguments in Java or C#, from expressions for its first parameters."""
    arguments = [
        f"{expression} ? {new_seed} : null" if parameter is RANDOM_START else expression
        for parameter, expression in zip(op.parameters, expressions)
    ]
    if op.draws_seed:
        arguments += [*[default] * (len(op.parameters) - len(arguments)), new_seed]
    return ", ".join(arguments)

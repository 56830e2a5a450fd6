"""Drives java/Steps.java and dotnet/Steps.cs: a list of steps goes in as JSON, and for each of them
comes back what it gave or threw. The process must outlive them all."""

import base64
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch

from support.processes import output_of, run
from support.tensor_bytes import bytes_of, tensor_from


def encode(value):
    if isinstance(value, Path):
        return str(value)
    data = base64.b64encode(bytes_of(value)).decode()
    return dict(dtype=str(value.dtype)[6:], shape=list(value.shape), data=data)


def decode(found):
    if found.keys() != {"dtype", "shape", "data"}:
        return found
    dtype = getattr(torch, found["dtype"])
    return tensor_from(base64.b64decode(found["data"]), dtype, found["shape"])


@dataclass
class Host:
    command: list
    torch: str
    exception: str  # the name of ours
    variables: dict = field(default_factory=dict)
    first_steps: tuple = ()

    def take(self, *steps, **variables):
        with tempfile.TemporaryDirectory() as folder:
            given, written = Path(folder, "steps.json"), Path(folder, "outcomes.json")
            text = json.dumps([*self.first_steps, *steps], default=encode)
            given.write_text(text.replace(" Infinity", " 1.0e999"))
            output_of(run(*self.command, given, written, **{**self.variables, **variables}))
            outcomes = json.loads(written.read_text(), object_hook=decode)
        for outcome in outcomes[: len(self.first_steps)]:
            value_of(outcome)
        return outcomes[len(self.first_steps) :]

    def values(self, *steps, **variables):
        return [value_of(outcome) for outcome in self.take(*steps, **variables)]

    def message_of(self, outcome):
        """That of our own exception."""
        kind, _, message = outcome["error"].partition(": ")
        assert kind == self.exception, outcome
        return message


def value_of(outcome):
    assert "value" in outcome, outcome["error"]
    return outcome["value"]


def step(do, **fields):
    return dict(do=do, **fields)


def typed(op, *arguments, **fields):
    return step("typed", op=op, arguments=arguments, **fields)


def call(op, *arguments, **fields):
    return step("call", op=op, arguments=arguments, **fields)

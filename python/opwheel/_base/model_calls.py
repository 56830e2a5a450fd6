"""Finds the ops that a model's code names, and how it calls them. The code is only read as text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Given(NamedTuple):
    """An argument. `kind` is None, bool, int, float, str, list or Tensor; or "" for any."""

    keyword: str
    kind: str


class Use(NamedTuple):
    name: str
    # None where the code only names the op.
    arguments: tuple[Given, ...] | None = None
    results: int | None = None


_ESCAPE = re.compile(rb"\\.")
_CLASS = rb"(?<![\w.])__torch__\.torch\.classes\.(?P<class>\w+\.\w+)"
_OP = rb"(?<![\w.])ops\.(?P<op>\w+\.\w+)(?=[.(])\(?"
# A string is matched too, so that what it holds is passed over.
_TOKEN = re.compile(rb'"[^"]*"?|%s|%s|[][(){},]' % (_CLASS, _OP))
_TARGETS = re.compile(rb"\s*\w+(, \w+)*,? = ")
_KEYWORD = re.compile(rb" ?(?:(\w+)=)?")
_LITERALS = {
    "None": re.compile(rb"None"),
    "bool": re.compile(rb"True|False"),
    "int": re.compile(rb"-?\d+"),
    "float": re.compile(rb"-?\d+[.e][-+.e\d]*"),
    "str": re.compile(rb'"[^"]*"'),
    "list": re.compile(rb"\[[^][]*\]"),
}

# The groups are the indent, and the names of the results. From torchaudio 2.9 on, the second is all
# of log_probs, and the lines after the call pick the scores from that.
_ALIGNMENT = rb"^( *)(\w+), (\w+) = ops\.torchaudio\.forced_align\(.*\n"
_PICKING = rb".*torch\.size\(\3, 1\).*\n(?:.*\n){1,3}.*\[None, \w+, \w+\]\)$"
LATER_ALIGNMENT = re.compile(rb"%s(?=%s)" % (_ALIGNMENT, _PICKING), re.MULTILINE)
EARLIER_ALIGNMENT = re.compile(rb"%s(?!%s)" % (_ALIGNMENT, _PICKING), re.MULTILINE)

# Inside a stack trace the quotes are escaped, so none of those matches.
_GRAPH_NAME = re.compile(rb'"(?:target|as_operator)": ?"(?:torch\.ops\.(\w+)\.|(\w+)::)(\w+)')
_GRAPH_TARGET = re.compile(r"(?:torch\.ops\.(\w+)\.|(\w+)::)(\w+)", re.ASCII)
_GRAPH_KINDS = {
    "as_none": "None",
    "as_bool": "bool",
    "as_int": "int",
    "as_sym_int": "int",
    "as_float": "float",
    "as_string": "str",
    "as_ints": "list",
    "as_tensors": "list",
    "as_tensor": "Tensor",
}
_COMPILED_NAME = re.compile(rb'torch_call_dispatcher\( ?"(\w+)::(\w+)')


@dataclass
class _OpenCall:
    name: str
    results: int | None
    next_start: int
    arguments: list[Given] = field(default_factory=list)

    def end_argument(self, line: bytes, end: int) -> None:
        keyword = _KEYWORD.match(line, self.next_start, end)
        if keyword and keyword.end() < end:
            kinds = (k for k, form in _LITERALS.items() if form.fullmatch(line, keyword.end(), end))
            self.arguments.append(Given((keyword[1] or b"").decode(), next(kinds, "")))
        self.next_start = end + 1


def _in_statement(line: bytes) -> Iterator[Use]:
    # TorchScript gives each result of an op a name, unless there is only one. A call that is a
    # statement of its own passes over any.
    targets, indent = _TARGETS.match(line), len(line) - len(line.lstrip())
    brackets: list[_OpenCall | None] = []
    for token in _TOKEN.finditer(line):
        text = token[0]
        if token["class"]:
            yield Use(f"{token['class'].decode().replace('.', '::')} (a class)")
        elif token["op"]:
            name = token["op"].decode().replace(".", "::")
            results: int | None = 1 if token.start() > indent else None
            if targets and token.start() == targets.end():
                results = len(re.findall(rb"\w+", targets[0]))
            yield Use(name)
            if text.endswith(b"("):
                brackets.append(_OpenCall(name, results, token.end()))
        elif text in b"([{":
            brackets.append(None)
        elif text in b")]}," and brackets:
            call = brackets[-1] if text == b"," else brackets.pop()
            if call:
                call.end_argument(line, token.start())
            if call and text != b",":
                yield Use(call.name, tuple(call.arguments), call.results)


def in_script(code: bytes) -> Iterator[Use]:
    if LATER_ALIGNMENT.search(code):
        yield Use("torchaudio::forced_align", arguments=())  # which fits no schema
    for line in _ESCAPE.sub(b"", code).splitlines():
        if b"ops." in line or b".classes." in line:
            yield from _in_statement(line)


def _in_node(node: dict[str, Any]) -> Use | None:
    target, inputs = _GRAPH_TARGET.match(str(node.get("target"))), node.get("inputs")
    if not target or not isinstance(inputs, list):
        return None
    try:
        given = [Given(str(x["name"]), _GRAPH_KINDS.get(next(iter(x["arg"])), "")) for x in inputs]
    except (KeyError, TypeError, StopIteration):
        raise ValueError(f"a call of {target[0]} has no list of arguments") from None
    return Use(f"{target[1] or target[2]}::{target[3]}", tuple(given))


def in_graph(code: bytes) -> Iterator[Use]:
    for found in _GRAPH_NAME.finditer(code):
        yield Use((b"%s::%s" % (found[1] or found[2], found[3])).decode())
    calls: set[Use | None] = set()

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        calls.add(_in_node(node) if "target" in node else None)
        return node

    json.loads(code, object_hook=visit)
    yield from filter(None, calls)


def in_compiled(code: bytes) -> Iterator[Use]:
    return (Use((b"%s::%s" % each.groups()).decode()) for each in _COMPILED_NAME.finditer(code))

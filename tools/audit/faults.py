"""What the audit finds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Fault(NamedTuple):
    rule: str
    value: object
    member: str = ""  # the file within a wheel

    def __str__(self) -> str:
        return f"{self.member}: " * bool(self.member) + f"{self.rule}: {self.value}"


def for_each(rule: str, values: Iterable[str]) -> Iterator[Fault]:
    return (Fault(rule, value) for value in sorted(set(values)))

"""An extension's flags. Pickles name this module."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .._build.flags import OneOrMore, read_flags


@dataclass(frozen=True)
class Flags:
    """Their paths are absolute, since the build runs in another folder, and perhaps much later."""

    words: tuple[str, ...] = ()  # without -I
    include_dirs: tuple[Path, ...] = ()  # from -I


def parse_flags(argument: str, value: OneOrMore) -> Flags:
    words, include_dirs = read_flags(argument, value)
    return Flags(tuple(words), tuple(include_dirs))

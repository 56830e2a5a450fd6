"""Reads the flags and paths that a user gives."""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from .._base.paths import absolute

PathLike = Union[str, "os.PathLike[str]"]
OneOrMore = Union[PathLike, Iterable[PathLike], None]

_TAKES_PATH = re.compile(
    r"(-I|-L|-isystem|-iquote|-idirafter|-include(?!-)|-imacros)(.*)", re.DOTALL
)
_MAY_BE_ON_SEARCH_PATH = ("-include", "-imacros")


def strings_of(argument: str, value: Any) -> list[str]:
    """A list of what the user gave as one string or path, or several."""
    if value is None:
        return []
    is_one = isinstance(value, (str, bytes, os.PathLike)) or not isinstance(value, Iterable)
    items = [value] if is_one else list(value)
    for item in items:
        if not isinstance(item, (str, os.PathLike)):
            raise TypeError(f"{argument} must be a string, a path or a list of them, got {item!r}")
    return [os.fspath(item) for item in items]


def _is_file(word: str) -> bool:
    # Not Path.is_file, which raises for a long name.
    return not word.startswith("-") and os.path.isfile(word)  # noqa: PTH113


def _split(argument: str, flag: str) -> list[str]:
    """As a shell would, since torch's loader passes flags through one. A bare path stays whole."""
    takes_path = _TAKES_PATH.fullmatch(flag)
    if os.path.exists(takes_path[2] if takes_path else flag.removeprefix("@")):  # noqa: PTH110
        return [flag]
    try:
        return shlex.split(flag)
    except ValueError as error:
        raise ValueError(f"{argument} has {flag!r}, which cannot be split ({error})") from None


def _linker_word(argument: str, word: str) -> Iterator[str]:
    """The parts of -Wl,a,b, spelled so that a path may hold a comma."""
    # GCC would read a response file itself, and hand the linker only its first word.
    parts = (_expanded(argument, shlex.quote(part)) for part in word.split(",")[1:])
    for part in itertools.chain.from_iterable(parts):
        option, path = re.findall(r"^(-L|-[-\w]+=|)(.*)", part)[0]
        is_path = path and (option == "-L" or _is_file(path))
        yield from ("-Xlinker", f"{option}{absolute(path)}" if is_path else part)


def _expanded(argument: str, flag: str, within: tuple[Path, ...] = ()) -> Iterator[str]:
    for word in _split(argument, flag):
        if word.startswith("@") and _is_file(word[1:]):
            file = Path(word[1:]).resolve()
            if file in within:
                raise ValueError(f"{argument} has {word!r}, which includes itself")
            yield from _expanded(argument, file.read_text(), (*within, file))
        else:
            yield word


def read_flags(argument: str, value: OneOrMore) -> tuple[list[str], list[Path]]:
    """The words without -I, and the folders from -I. All paths come out absolute."""
    given = (word for flag in strings_of(argument, value) for word in _expanded(argument, flag))
    words: list[str] = []
    include_dirs: list[Path] = []
    for word in given:
        if word == "-Xlinker":
            words += [word, next(given, "")]
        elif word.startswith("-Wl,"):
            words += _linker_word(argument, word)
        elif takes_path := _TAKES_PATH.fullmatch(word):
            option, named = takes_path[1], takes_path[2] or next(given, "")
            if not named:
                raise ValueError(f"{argument} has {option!r} with no path after it")
            path = absolute(named)
            if option == "-I":
                include_dirs.append(path)
            elif option in _MAY_BE_ON_SEARCH_PATH and not path.is_file():
                words += [option, named]
            else:
                words += [option, str(path)]
        else:
            words.append(str(absolute(word)) if _is_file(word) else word)
    return words, include_dirs

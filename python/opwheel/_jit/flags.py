"""Reads the flags and paths that a user gives."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from .._paths import absolute
from .compiler import search_path

PathLike = Union[str, "os.PathLike[str]"]
OneOrMore = Union[PathLike, Iterable[PathLike], None]

_TAKES_PATH = re.compile(
    r"(-I|-L|-isystem|-iquote|-idirafter|-include(?!-)|-imacros)(.*)", re.DOTALL
)
_SHARED_LIBRARY = re.compile(r"\.(so|dylib)(\.\d+)*$")
_MAY_BE_ON_SEARCH_PATH = ("-include", "-imacros")


@dataclass(frozen=True)
class Flags:
    """Their paths are absolute, since the build runs in another folder, and perhaps much later."""

    words: tuple[str, ...] = ()  # without -I
    include_dirs: tuple[Path, ...] = ()  # from -I
    other_header_dirs: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()  # that they name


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


def _linker_word(word: str) -> Iterator[str]:
    """The parts of -Wl,a,b, spelled so that a path may hold a comma."""
    for part in word.split(",")[1:]:
        option, path = re.findall(r"^(-L|-[-\w]+=|)(.*)", part)[0]
        is_path = path and (option == "-L" or _is_file(path))
        yield from ("-Xlinker", f"{option}{absolute(path)}" if is_path else part)


def _words(argument: str, value: OneOrMore) -> Iterator[str]:
    for flag in strings_of(argument, value):
        for word in _split(argument, flag):
            if word.startswith("@") and _is_file(word[1:]):
                yield from _split(argument, Path(word[1:]).read_text())
            else:
                yield word


def parse_flags(argument: str, value: OneOrMore) -> Flags:
    given = _words(argument, value)
    words: list[str] = []
    paths: dict[str, list[Path]] = {"-I": [], "-L": [], "headers": [], "files": []}
    for word in given:
        if word == "-Xlinker":
            words += [word, next(given, "")]
        elif word.startswith("-Wl,"):
            words += _linker_word(word)
        elif takes_path := _TAKES_PATH.fullmatch(word):
            option, named = takes_path[1], takes_path[2] or next(given, "")
            if not named:
                raise ValueError(f"{argument} has {option!r} with no path after it")
            path = absolute(named)
            if option in _MAY_BE_ON_SEARCH_PATH:
                paths["files"].append(path)
                words += [option, str(path) if path.is_file() else named]
            else:
                paths.get(option, paths["headers"]).append(path)
                words += [] if option == "-I" else [option, str(path)]
        elif _is_file(word):
            paths["files"].append(absolute(word))
            words.append(str(absolute(word)))
        else:
            words.append(word)
    return Flags(tuple(words), tuple(paths["-I"]), tuple(paths["headers"]), tuple(paths["files"]))


def linker_inputs(words: tuple[str, ...]) -> list[Path]:
    """The files that the linker may copy from, or be steered by."""
    joined = "\0".join(word for word in words if word != "-Xlinker")

    def values_of(option: str) -> list[str]:
        return re.findall(rf"(?:^|\0){option}\0?([^\0]+)", joined)

    names = [each[1:] if each.startswith(":") else f"lib{each}.a" for each in values_of("-l")]
    folders = [*map(Path, values_of("-L")), *search_path("LIBRARY_PATH")]
    named = [Path(each) for each in re.findall(r"(?:^|[\0=])(/[^\0]+)", joined)]
    files = [*named, *(folder / name for folder in folders for name in names)]
    # A shared library is read at each load anyway, and can be very large.
    return [file for file in files if not _SHARED_LIBRARY.search(file.name)]

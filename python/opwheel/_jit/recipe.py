"""What a user asks to have built."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from .._errors import OpwheelError

PathLike = Union[str, "os.PathLike[str]"]
OneOrMore = Union[PathLike, Iterable[PathLike], None]

_TAKES_PATH = re.compile(
    r"(-I|-L|-isystem|-iquote|-idirafter|-include(?!-)|-imacros)(.*)", re.DOTALL
)
_MAY_BE_ON_SEARCH_PATH = ("-include", "-imacros")


@dataclass(frozen=True)
class Source:
    path: Path  # absolute; or, with `text`, a name alone
    text: str | None = None

    @property
    def is_cuda(self) -> bool:
        return self.path.suffix in (".cu", ".cuh")

    def read(self, task: str) -> bytes:
        if self.text is not None:
            return self.text.encode(errors="surrogateescape")
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise OpwheelError(
                f"Cannot {task}: the source {self.path} cannot be read ({error.strerror})"
            ) from None


@dataclass(frozen=True)
class Flags:
    """Their paths are absolute, since the build runs in another folder, and perhaps much later."""

    words: tuple[str, ...] = ()  # without -I
    include_dirs: tuple[Path, ...] = ()  # from -I
    other_header_dirs: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()  # that the compiler or the linker may read


@dataclass(frozen=True)
class Recipe:
    name: str
    sources: tuple[Source, ...]
    cflags: Flags = Flags()
    cuda_cflags: Flags = Flags()
    ldflags: Flags = Flags()
    include_dirs: tuple[Path, ...] = ()
    with_cuda: bool | None = None
    cache: Path | None = None
    verbose: bool = False
    keep_intermediates: bool = False

    @property
    def identifier(self) -> str:
        return re.sub(r"\W|^(?=\d)", "_", self.name, flags=re.ASCII)[:80]

    @property
    def task(self) -> str:
        return f"build {self.name}"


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


def absolute(path: PathLike) -> Path:
    return Path(path).expanduser().absolute()


def _split(argument: str, flag: str) -> list[str]:
    """As a shell would, since torch's loader passes flags through one. A bare path stays whole."""
    takes_path = _TAKES_PATH.fullmatch(flag)
    # Not Path.exists, which raises for a long name.
    if os.path.exists(takes_path[2] if takes_path else flag):  # noqa: PTH110
        return [flag]
    try:
        return shlex.split(flag)
    except ValueError as error:
        raise ValueError(f"{argument} has {flag!r}, which cannot be split ({error})") from None


def parse_flags(argument: str, value: OneOrMore) -> Flags:
    given = iter([word for flag in strings_of(argument, value) for word in _split(argument, flag)])
    words: list[str] = []
    paths: dict[str, list[Path]] = {"-I": [], "-L": [], "headers": [], "files": []}
    for word in given:
        if takes_path := _TAKES_PATH.fullmatch(word):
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
        elif not word.startswith("-") and os.path.isfile(word.removeprefix("@")):  # noqa: PTH113
            paths["files"].append(absolute(word.removeprefix("@")))
            words.append("@" * word.startswith("@") + str(paths["files"][-1]))
        else:
            words.append(word)
    archives = [f"lib{word[2:]}.a" for word in words if word.startswith("-l")]
    files = [*paths["files"], *(folder / name for folder in paths["-L"] for name in archives)]
    return Flags(tuple(words), tuple(paths["-I"]), tuple(paths["headers"]), tuple(files))

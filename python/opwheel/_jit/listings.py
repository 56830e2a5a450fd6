"""Reads what the compiler, the assembler and the linker say of their files and search paths."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_THIN_ARCHIVE = b"!<thin>\n"
_MEMBER_HEADER_BYTES = 60
_NAMES_NO_INPUT = re.compile(
    r"-D|(-Wa,-a|--?Map|-M[FJ]|--dependency-file|-f(opt-info|dump|time-trace|optimization-record))"
)


def is_file(path: str | Path) -> bool:
    # Not Path.is_file, which raises for a long name.
    return os.path.isfile(path)  # noqa: PTH113


def _unescaped(word: str) -> str:
    """make's escapes are a backslash and a doubled dollar."""
    return re.sub(r"\\([ \t#:])", r"\1", word).replace("$$", "$")


def prerequisites(depfile: Path) -> list[Path]:
    """Those of the first rule that a compiler or an assembler wrote."""
    text = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ")
    rule = text.partition(":")[2].partition("\n")[0]
    return [depfile.parent / _unescaped(word) for word in re.findall(r"(?:\\[ \t]|[^ \t])+", rule)]


def _thin_members(archive: Path) -> list[Path]:
    """Not every linker lists them. Their paths are in the member that is named //."""
    with archive.open("rb") as file:
        if file.read(len(_THIN_ARCHIVE)) != _THIN_ARCHIVE:
            return []
        while (header := file.read(_MEMBER_HEADER_BYTES)).startswith(b"/"):
            size = int(header[48:58])
            content = file.read(size + size % 2)
            if header.startswith(b"//"):
                names = os.fsdecode(content).split("/\n")[:-1]
                return [archive.parent / name for name in names]
    return []


def with_thin_members(files: Iterable[Path]) -> set[Path]:
    found, queue = set(), list(files)
    for file in queue:
        if is_file(file) and file not in found:
            found.add(file)
            with suppress(OSError, ValueError):
                queue += _thin_members(file)
    return found


def read_by_linker(depfile: Path) -> Iterator[Path]:
    """Each file also has a rule of its own, on one line. Only some linkers escape it."""
    for name in re.findall(r"^(.+):$", os.fsdecode(depfile.read_bytes()), re.MULTILINE):
        yield depfile.parent / (name if is_file(depfile.parent / name) else _unescaped(name))


def header_search_path(said: str) -> list[Path]:
    """From what -v prints. A folder that the compiler ignores today may matter tomorrow."""
    lists = re.findall(r"search starts here:\n((?: .*\n)*)", said)
    listed = re.findall(r"^ (/.*?)(?: \(framework directory\))?$", "".join(lists), re.MULTILINE)
    ignored = re.findall(r'^ignoring \w+ directory "(/.*)"$', said, re.MULTILINE)
    return list(dict.fromkeys(map(Path, [*listed, *ignored])))


def library_search_path(said: str) -> list[Path]:
    """From what -print-search-dirs prints."""
    lists = re.findall(r"^libraries: =?(.*)", said, re.MULTILINE)
    return [Path(folder) for each in lists for folder in each.split(os.pathsep) if folder]


def words_of_commands(said: str) -> list[str]:
    """From what -### prints."""
    words = []
    for line in re.findall(r"^ (.+)", said, re.MULTILINE):
        with suppress(ValueError):
            words += [word.replace("\\$", "$") for word in shlex.split(line)]
    return words


def with_response_files(words: Iterable[str]) -> list[str]:
    """These words, and those in the files that they name with an @."""
    found, seen = list(words), set()
    for word in found:
        for name in re.findall(r"(?:^|^-W\w,)@(/.*)", word):
            if name not in seen and is_file(name):
                seen.add(name)
                with suppress(OSError, ValueError):
                    found += shlex.split(os.fsdecode(Path(name).read_bytes()))
    return found


def values_of(option: str, words: Iterable[str]) -> list[str]:
    """Whether they are joined to the option or follow it."""
    return re.findall(rf"(?:^|\0)(?:{option})\0?([^\0]+)", "\0".join(words))


def files_named_by(words: Iterable[str]) -> set[Path]:
    """No tool lists its response files, specs, plugins or profiles."""
    kept = with_response_files(word for word in words if word != "-Xlinker")
    return {
        Path(name)
        for before, word in zip(["", *kept], kept)
        if not _NAMES_NO_INPUT.match(word) and not _NAMES_NO_INPUT.fullmatch(before)
        for name in re.findall(r"(?:^|[=@,])(/.*)", word)
        if is_file(name)
    }

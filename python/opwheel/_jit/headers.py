"""Which local files a build depends on, and what is in them.

Note [Headers in the cache key]
A header is recorded by its name, with the digest of that name under each of the build's folders
(those of its sources, and its include paths). So a copy of the sources elsewhere finds the same
entry, and a new file that shadows a header does not. The compiler lists what it read, which covers
`#include MACRO`. A scan of the text adds what it looked for and did not find.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Optional

from .._cache import digest_of_file

Digests = dict[str, list[Optional[str]]]

_INCLUDE = re.compile(rb'(?:#\s*include(?:_next)?|__has_include\s*\()\s*["<]([^">\n\0]+)[">]')


def scan(texts: Iterable[bytes], folders: Sequence[Path]) -> tuple[set[str], list[bytes]]:
    """The names that these sources and their local headers include, and all those texts."""
    names: set[str] = set()
    seen: set[Path] = set()
    queue = [(Path(), text) for text in texts]
    for inside, text in queue:
        included = [os.fsdecode(name) for name in _INCLUDE.findall(text)]
        for name in {*included, *(str(inside / name) for name in included)} - names:
            names.add(name)
            for file in (folder / name for folder in folders or [Path("/")]):
                with suppress(OSError):
                    if file.is_file() and file.resolve() not in seen:
                        seen.add(file.resolve())
                        queue.append((Path(name).parent, file.read_bytes()))
    return names, [text for _, text in queue]


def _prerequisites(depfile: Path) -> Iterator[Path]:
    """Those of a rule for make, whose escapes are a backslash and a doubled dollar."""
    rule = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition(":")[2]
    for word in re.findall(r"(?:\\[ \t]|[^ \t\n])+", rule):
        yield depfile.parent / re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$")


def _nearest(file: Path, folders: Iterable[Path]) -> int:
    # By parts, since Path.is_relative_to takes seconds over torch's thousands of headers.
    lengths = (len(each.parts) for each in folders if file.parts[: len(each.parts)] == each.parts)
    return max(lengths, default=0)


def read_by_compiler(build: Path, folders: Sequence[Path], others: Sequence[Path]) -> set[Path]:
    """From the .d files in `build`. `others` are the folders of torch, the system and the like."""
    local = [each.resolve() for each in folders]
    foreign = [each.resolve() for each in others]
    read = {file for depfile in build.glob("*.d") for file in _prerequisites(depfile)}
    kept = set()
    for file in read:
        real = file.resolve()
        if _nearest(real, local) >= _nearest(real, foreign):
            # ccache can make a path relative to the build's folder, which will be gone.
            kept.add(real if file.is_relative_to(build) else file)
    return kept


def name_of(file: Path, folders: Sequence[Path]) -> str:
    inside = [file.relative_to(each) for each in folders if file.is_relative_to(each)]
    return str(min(inside or [file], key=lambda each: len(each.parts)))


def digests_of(names: Iterable[str], folders: Sequence[Path]) -> Digests:
    def places(name: str) -> list[Path]:
        return [Path(name)] if Path(name).is_absolute() else [each / name for each in folders]

    return {name: [digest_of_file(file) for file in places(name)] for name in names}

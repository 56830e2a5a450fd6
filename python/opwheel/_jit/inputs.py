"""The files that a build depends on, and whether they are still the same. It starts no program.

Note [Inputs in the cache key]
The compiler, the assembler and the linker list what they read, and where they search. An entry
records those names and folders, and what lay under each name in every folder, so that a new file
which shadows another counts too. The folders of the sources and the include paths are recorded by
their position, so a copy of the project finds the same entry.

A machine that only runs a library need not have what the system gave to its build. So those files
count only where there is a compiler, and not once they are gone. torch's headers are too many to
look at, and its identity stands for them.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .._base.cache import digest_of_file, key_of

_SHARED_LIBRARY = re.compile(r"\.(so|dylib)(\.\d+)*$")
_SHARED = "shared:"
_NAMES_WORTH_A_LISTING = 8


class Found(NamedTuple):
    key: str
    path: str
    status: os.stat_result
    is_linked: bool

    @property
    def stamp(self) -> list[int]:
        return [self.status.st_size, self.status.st_mtime_ns, self.status.st_ctime_ns]

    def digest(self) -> str | None:
        file = Path(self.path)
        if self.is_linked and _SHARED_LIBRARY.search(file.name):
            with suppress(OSError), file.open("rb") as opened:
                # Unless it is a linker script, only its name goes into the build.
                if b"\0" in opened.read(16):
                    return _SHARED + file.resolve().name
        return digest_of_file(file)


def tree_of(names: Iterable[str]) -> dict[str, Any]:
    """By their parts, so that one missing folder rules out thousands of names."""
    tree: dict[str, Any] = {}
    for name in sorted(names):
        branch = tree
        for part in filter(None, name.split("/")):
            branch = branch.setdefault(part, {})
    return tree


def _files_in(folder: str, tree: dict[str, Any]) -> Iterator[tuple[str, os.stat_result]]:
    """On strings, since pathlib would take several times as long as all the rest of a load."""
    parts = list(tree)
    if len(parts) > _NAMES_WORTH_A_LISTING:
        with suppress(OSError):
            # Some file systems ignore case.
            listed = {".", "..", *map(str.lower, os.listdir(f"{folder}/"))}  # noqa: PTH208
            parts = [part for part in parts if part.lower() in listed]
    for part in parts:
        path = f"{folder}/{part}"
        try:
            status = os.stat(path)  # noqa: PTH116
        except (OSError, ValueError):
            continue
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif stat.S_ISDIR(status.st_mode):
            yield from _files_in(path, tree[part])


@dataclass(frozen=True)
class Search:
    names: dict[str, Any]  # from tree_of
    folders: Sequence[int | str] = ()  # a number is a position among the project's folders
    system_folders: Sequence[str] = ()
    is_linked: bool = False

    def find(self, project: Sequence[Path], of_system: bool) -> Iterator[Found]:
        for each in self.system_folders if of_system else self.folders:
            folder = str(project[each] if isinstance(each, int) else each).rstrip("/")
            for path, status in _files_in(folder, self.names):
                key = f"{each}{path[len(folder) :]}" if isinstance(each, int) else path
                yield Found(f"{self.is_linked:d}:{key}", path, status, self.is_linked)


def find_all(searches: Iterable[Search], project: Sequence[Path], of_system: bool) -> list[Found]:
    found = (file for search in searches for file in search.find(project, of_system))
    return list({file.key: file for file in found}.values())


@dataclass(frozen=True)
class Inputs:
    searches: list[Search]
    digests: dict[str, str | None] = field(default_factory=dict)
    system_digests: dict[str, str | None] = field(default_factory=dict)
    # They spare a load the reading of hundreds of headers.
    system_stamps: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def of_now(cls, searches: list[Search], project: Sequence[Path]) -> Inputs:
        own, system = (find_all(searches, project, of_system) for of_system in (False, True))
        digests = [{file.key: file.digest() for file in files} for files in (own, system)]
        return cls(searches, digests[0], digests[1], {file.key: file.stamp for file in system})

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Inputs:
        return cls(**{**fields, "searches": [Search(**each) for each in fields["searches"]]})

    @property
    def key(self) -> str:
        return key_of([vars(each) for each in self.searches], self.digests, self.system_digests)

    def are_current(self, project: Sequence[Path], has_compiler: bool) -> bool:
        now = {file.key: file.digest() for file in find_all(self.searches, project, False)}
        if not has_compiler:
            return _without_shared(now) == _without_shared(self.digests)
        return now == self.digests and all(
            file.stamp == self.system_stamps.get(file.key)
            or file.digest() == self.system_digests.get(file.key)
            for file in find_all(self.searches, project, True)
        )


def _without_shared(digests: dict[str, str | None]) -> dict[str, str]:
    return {key: each for key, each in digests.items() if each and not each.startswith(_SHARED)}

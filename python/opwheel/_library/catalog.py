"""The libraries that are installed or were built here, as their file names describe them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._base.cache import (
    entries_in,
    is_sealed,
    read_entry,
)
from .._base.errors import OpwheelError
from .._base.flavors import cuda_flavors
from .._base.libtorch import TorchBuild, parse_minor
from .._base.package_files import matrix, package_files, source_folder
from .._base.pruning import claim
from .._build.own_library import folder_of_built_libraries, root_of_built_libraries
from .installation import package_folder_of

_FILE_NAME = re.compile(
    r"libopwheel_(?P<flavor>[a-z0-9]+)_(stable|torch(?P<pin>\d+_\d+)(?P<old>_oldabi)?)\.(so|dylib|dll)"
)


@dataclass(frozen=True)
class Library:
    path: Path
    flavor: str
    binding: str  # "stable" or "pinned"
    torch: tuple[int, int]  # the pinned minor, or the oldest that fits
    abi: str

    @property
    def companion(self) -> Path:
        """The file with a CUDA flavor's device code, which the library opens by itself."""
        suffix = ".dll" if sys.platform == "win32" else ".so"
        return self.path.with_name(f"libopwheel_{self.flavor}_kernels{suffix}")

    def fits(self, torch: TorchBuild) -> bool:
        if self.binding == "stable":
            return torch.minor >= self.torch
        return torch.minor == self.torch and torch.abi in (None, self.abi)

    @property
    def serves(self) -> str:
        detail = "and later" if self.binding == "stable" else f"({self.abi} C++ ABI)"
        return f"torch {self.torch[0]}.{self.torch[1]} {detail}"


def _described(paths: Iterable[Path]) -> Iterator[Library]:
    for path in paths:
        if name := _FILE_NAME.fullmatch(path.name):
            binding = "pinned" if name["pin"] else "stable"
            torch = parse_minor((name["pin"] or matrix()["stable_since"]).replace("_", "."))
            yield Library(path, name["flavor"], binding, torch, "old" if name["old"] else "new")


def installed_libraries() -> list[Library]:
    files = {file.name: file for file in package_files("lib/*")}
    for flavor in cuda_flavors(matrix()):
        if folder := package_folder_of(flavor):
            for file in sorted(folder.glob(f"lib/libopwheel_{flavor}_*")):
                files.setdefault(file.name, file)
    return list(_described(files.values()))


def built_libraries() -> dict[Library, str]:
    """Those built here from this release's sources, each with the identity of its libtorch."""
    sources = source_folder()
    try:
        # Most users have built nothing, and are spared reading the sources.
        if not sources or not entries_in(root_of_built_libraries()):
            return {}
    except OpwheelError:  # there is no cache
        return {}
    entries = entries_in(folder_of_built_libraries(sources))
    sealed = dict(map(read_entry, filter(claim, filter(is_sealed, entries))))
    return {library: sealed[library.path]["libtorch"] for library in _described(sealed)}


def all_libraries() -> list[Library]:
    return [*installed_libraries(), *built_libraries()]

"""The libraries that are installed or were built here, as their file names describe them."""

from __future__ import annotations

import json
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._cache import (
    cache_folder,
    digest_of_file,
    entries_in,
    is_sealed,
    key_of,
    read_entry,
    this_system,
)
from ._errors import OpwheelError
from ._flavors import cuda_flavors
from ._installation import package_folder_of
from ._libtorch import TorchBuild, parse_minor
from ._pruning import claim
from ._version import __version__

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


def _package_files(pattern: str) -> list[Path]:
    # An editable install keeps what was built in a second folder of the package.
    folders = sys.modules[__name__.rpartition(".")[0]].__path__
    return sorted({path for folder in folders for path in Path(folder).glob(pattern)})


def cmake_folder() -> Path:
    for config in _package_files("cmake/opwheelConfig.cmake"):
        return config.parent
    raise OpwheelError("This copy of opwheel was not built, so it has no CMake package")


def matrix() -> dict[str, Any]:
    for file in _package_files("matrix.json"):
        return json.loads(file.read_text())
    raise OpwheelError("This copy of opwheel was not built. Install it with pip.")


def fetchable_pin(torch: TorchBuild) -> str | None:
    """The name of this torch among the pins, if it has one."""
    minor = "{}.{}".format(*torch.minor)
    pin = matrix()["pins"].get(minor, {})
    abis = pin.get("linux_x86_64_abis", [])
    if platform.machine() == "aarch64":
        # Listed only where they differ.
        abis = pin.get("linux_aarch64_abis", abis)
    if len(abis) > 1 and torch.abi != "old":
        return f"{minor}-new"
    return minor if abis and (torch.abi in (None, *abis) or sys.platform != "linux") else None


def _described(paths: Iterable[Path]) -> Iterator[Library]:
    for path in paths:
        if name := _FILE_NAME.fullmatch(path.name):
            binding = "pinned" if name["pin"] else "stable"
            torch = parse_minor((name["pin"] or matrix()["stable_since"]).replace("_", "."))
            yield Library(path, name["flavor"], binding, torch, "old" if name["old"] else "new")


def installed_libraries() -> list[Library]:
    files = {file.name: file for file in _package_files("lib/*")}
    for flavor in cuda_flavors(matrix()):
        if folder := package_folder_of(flavor):
            for file in sorted(folder.glob(f"lib/libopwheel_{flavor}_*")):
                files.setdefault(file.name, file)
    return list(_described(files.values()))


def source_folder() -> Path | None:
    """The C++ sources that came in the wheel."""
    return next((file.parent for file in _package_files("source/recipe.json")), None)


def _root_of_built_libraries() -> Path:
    return cache_folder() / "libraries"


def folder_of_built_libraries(sources: Path) -> Path:
    files = sorted(file for file in sources.rglob("*") if file.is_file())
    key = key_of(this_system(), [digest_of_file(file) for file in files])
    return _root_of_built_libraries() / f"{__version__}-{key}"


def built_libraries() -> dict[Library, str]:
    """Those built here from this release's sources, each with the identity of its libtorch."""
    sources = source_folder()
    try:
        # Most users have built nothing, and are spared reading the sources.
        if not sources or not entries_in(_root_of_built_libraries()):
            return {}
    except OpwheelError:  # there is no cache
        return {}
    entries = entries_in(folder_of_built_libraries(sources))
    sealed = dict(map(read_entry, filter(claim, filter(is_sealed, entries))))
    return {library: sealed[library.path]["libtorch"] for library in _described(sealed)}


def all_libraries() -> list[Library]:
    return [*installed_libraries(), *built_libraries()]
